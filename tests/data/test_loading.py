import pytest

from cellnet import CellnetError
from cellnet.data import loading
from cellnet.frontends.dsl.frontend import parse_spec


def load_csv(directory, text):
    (directory / "t.csv").write_bytes(text.encode())
    network = parse_spec("input 2\ndense 2\nlabels cat dog", directory / "net.cellnet").network
    return loading.load_training_data("t.csv", directory, network)


@pytest.mark.parametrize(
    "text",
    [
        "1.5,2,cat\n-3,0.25,dog",
        "\ufeffx,y,label\r\n1.5,2,cat\r\n-3,0.25,dog\r\n",
        "sep=;\nx;y;kind\n1,5;2;Cat\n-3;0,25;DOG\n",
        "Pets, 2027\n\nx\ty\tkind\n1.5\t2\tcat\n\n−3\t2.5e-1\tdog\n\n",
        ',,,\n,"x","y","kind"\n,"1,5", 2, cat \n,-3,"0,25",dog\n,,,\n',
        "id,X2,label,x1\n7,2,cat,1.5\n8,0.25,dog,-3",
        "Label,x,y\ncat,1.5,2\ndog,-3,.25\n",
        "# a comment\n1.5 2 cat\n-3  0.25 dog\n",
    ],
)
def test_load_training_data_reads_csv_dialects(working_directory, text):
    data = load_csv(working_directory, text)
    assert (data.inputs.tolist(), data.targets.tolist()) == ([[1.5, 2], [-3, 0.25]], [[1, 0], [0, 1]])


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "no rows of numbers"),
        ("x,y,kind\n1,2,cat\n3,,dog", r"t.csv:3: column 2 \(y\) is empty"),
        ("x,y,kind\n1,two,cat\n3,4,dog\n5,6,dog", r"t.csv:2: column 2 \(y\) holds `two`"),
        ("x,y,kind\n#DIV/0!,2,cat\n3,4,dog", "holds `#DIV/0!`"),
        ("1,2,cat\n3,4,dgo", "did you mean `dog`"),
        ('"1,234",2,cat\n3,4,dog', "decimal or thousands"),
        ("1,2\n3,4", "no targets to train on"),
        ("1,2,3,4,cat", "has 5 columns"),
    ],
)
def test_load_training_data_reports_error_location(working_directory, text, expected_message):
    with pytest.raises(CellnetError, match=expected_message):
        load_csv(working_directory, text)

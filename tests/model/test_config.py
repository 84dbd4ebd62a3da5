import pytest

from gnnformer import Candidate, InputError


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "model.yaml").write_text(text, encoding)
    return Candidate.from_yaml(tmp_path / "model.yaml")


@pytest.mark.parametrize("blocks", ["[TP, TP]", "[tp, Tp]", "TP-TP"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_blocks_alone_give_the_papers_model(tmp_path, blocks, encoding):
    choices = read(tmp_path, f"architecture: {{blocks: {blocks}}}\ntraining:\n", encoding).choices
    paper = {"blocks": ("TP", "TP"), "hidden": 64, "propagation": "gcn", "residual": "initial"}
    paper |= {
        "norm": "layer",
        "topology": True,
        "weight_decay": 5e-4,
        "max_epochs": 500,
        "patience": 100,
    }
    assert choices.items() >= paper.items()


def test_exponents_without_a_point_are_numbers(tmp_path):
    assert read(tmp_path, "architecture: {blocks: TP}\ntraining: {lr: 1e-3}").training.lr == 0.001


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("architecture: {blocs: [TP]}", "architecture key 'blocs'.*Did you mean 'blocks'.*hidden"),
        ("architecture: {blocks: [TX]}", "'TX'.*'PP', 'PT', 'TP' or 'TT'"),
        ("architecture: {blocks: [TP], norm: group}", "norm cannot be 'group'.*'layer'"),
        ("architecture: {blocks: [TP]}\ntraining: {dropout: 1.5}", "dropout cannot be 1.5"),
        ("architecture: {blocks: []}", "at least 1"),
        ("training: {lr: 0.1}", "architecture is required"),
        ("format: 9\narchitecture: {blocks: [TP]}", "format 9"),
        ("architecture: [", "not valid YAML"),
        ("!!python/object/apply:os.getcwd []", "not valid YAML"),
        ("", "keys and values"),
    ],
)
def test_a_wrong_key_or_value_names_itself(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_candidates_that_train_alike_share_a_key():
    assert Candidate.of(blocks="TT", propagation="mean").key == Candidate.of(blocks="TT").key
    assert Candidate.of(blocks="TP", propagation="mean").key != Candidate.of(blocks="TP").key
    assert Candidate.of(blocks="TP", l2=0).key == Candidate.of(blocks="TP").key

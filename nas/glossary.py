"""The terms that a reader meets on screen, in `--help` and in the pages, each defined once.

A meaning of up to 62 characters fits on one line beside the terms of a search's screen.
"""

import textwrap

WIDTH = 79
_HOMOPHILY = "how often neighbours share a class"

TERMS = {
    # The model
    "blocks": "the model's layers, of two steps each; PT*24 is PT 24 times",
    "stack": "a sequence of blocks, such as TP-PT",
    "P": "a step that propagates: it mixes a node with its neighbours",
    "T": "a step that transforms each node's own features",
    "topology term": "learns from who a node's neighbours are, even without a P",
    "position": "a node's place in the graph, as 32 more features",
    "degree": "a node's number of neighbours, as one more feature",
    "residual": "a shortcut that adds earlier features to a block's output",
    "feed-forward network": "a small network after the blocks, which sees each node alone",
    "parameters": "how many numbers the model learns",
    "multiply-adds": "the arithmetic that it takes to predict every node",
    # The search
    "candidate": "an architecture, with the recipe that trains it",
    "recipe": "how a model is trained: its learning rate, dropout and so on",
    "epoch": "one step of training",
    "validation": "the score on the nodes that pick the winner, so it runs high",
    "rung": "a round of training, after which the weaker candidates stop",
    "finalist": "a candidate that reached the last rung",
    "complete": "trained to the end",
    "pruned": "stopped early; its score does not compare with a complete one",
    "cut": "was to be trained to the end, but time ran out",
    "failed": "its loss diverged, or memory ran out",
    "Pareto front": "the finalists that are cheaper to run than every better one",
    # The scores
    "accuracy": "the share of right predictions",
    "ROC AUC": "how often a node of the rarer class outranks one of the other",
    "macro-F1": "the balance of precision and recall, averaged over the classes",
    "average precision": "how pure the top of the ranking is in the rarer class",
    "precision": "of the nodes predicted to be in a class, the share that are",
    "recall": "of the nodes in a class, the share that were found",
    "split": "a division of the labels into training, validation and test",
    "given": "the splits came with the graph",
    "sealed": "all splits share one test set, put aside before any training",
    "spread": "the standard deviation of the splits' own scores",
    "95 % interval": "the likely range, given the luck of which nodes were tested",
    "points": "a difference between scores in percent: 80 to 83 is 3 points",
    # The graph
    "homophily": _HOMOPHILY,
    "adjusted homophily": f"{_HOMOPHILY}, on a scale where 1 is always, 0 is as often as by "
    "chance, and below 0 is less often",
    "label informativeness": "how much a neighbour's class says about a node's own, from 0 for "
    "nothing to 1 for everything. It can be high even where neighbours differ",
    "two-hop homophily": "the adjusted homophily between nodes that share a neighbour",
    "probe gain": "the points that a linear model gains when it also sees the mean of each node's "
    "neighbours' features",
}


def definition_lines(*terms: str) -> list[str]:
    """The terms beside their meanings, for a screen of 80 columns."""
    width = max(map(len, terms)) + 4
    return [
        line
        for term in terms
        for line in textwrap.wrap(
            TERMS[term],
            WIDTH,
            initial_indent=f"  {term}".ljust(width),
            subsequent_indent=" " * width,
        )
    ]

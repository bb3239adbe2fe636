"""The named two-step methods."""

from typing import ClassVar

from pu_spark.methods.pu.two_step import Loop, Negatives, SecondLearner, SpyQuantile, TwoStep


class OneDNF(TwoStep):
    """Reliable negatives hold no word, category or range that is markedly commoner in P than in U."""

    name: ClassVar[str] = "one_dnf"
    negatives: Negatives = "one_dnf"


class PEBL(OneDNF):
    """Reliable negatives from 1-DNF, grown with an SVM until it adds no more."""

    name: ClassVar[str] = "pebl"
    learner: SecondLearner = "svm"
    loop: Loop = "grow"


class Rocchio(TwoStep):
    """Reliable negatives are nearer, by cosine, to U's prototype than to P's. Then one SVM."""

    name: ClassVar[str] = "rocchio"
    negatives: Negatives = "rocchio"
    learner: SecondLearner = "svm"


class Spy(TwoStep):
    """Reliable negatives score below positives that were hidden in U. Then naive Bayes, all others against them."""

    name: ClassVar[str] = "spy"
    learner: SecondLearner = "naive_bayes"
    loop: Loop = "with_rest"


class SEM(Spy):
    """Reliable negatives from spies, then naive Bayes by EM with soft labels on all of U."""

    name: ClassVar[str] = "s_em"
    loop: Loop = "em"


class SpyST(Spy):
    """Reliable negatives score below every spy. Then naive Bayes labels the rest, most confident first."""

    name: ClassVar[str] = "spyst"
    loop: Loop = "self_train"
    spy_quantile: SpyQuantile = 0.0


class ISpyST(SpyST):
    """spyst, with the positives nearest the K-means centers of P as spies."""

    name: ClassVar[str] = "ispyst"
    negatives: Negatives = "central_spies"


class BasicPU(TwoStep):
    """Reliable negatives are those that naive Bayes on P against U calls negative. Then naive Bayes again."""

    name: ClassVar[str] = "basic_pu"
    negatives: Negatives = "naive_bayes"
    learner: SecondLearner = "naive_bayes"


class NBST(BasicPU):
    """basic_pu, then self-training on the rest of U."""

    name: ClassVar[str] = "nbst"
    loop: Loop = "self_train"


class Pruning(BasicPU):
    """basic_pu, then repeatedly drops the reliable negatives that the classifier calls positive."""

    name: ClassVar[str] = "pruning"
    loop: Loop = "prune"


PRESETS: list[type[TwoStep]] = [OneDNF, Spy, Rocchio, SEM, PEBL, BasicPU, NBST, Pruning, SpyST, ISpyST]

"""What the report and the terminal say first, against figures worked out from the input and the answers."""

import html
import re

import numpy as np
import pandas as pd
import pytest

from pu_spark.cli.terminal import print_summary
from pu_spark.job.baseline import baseline_metrics
from pu_spark.methods import method_from
from tests.job.conftest import FIRST, FRAME, SECOND, THIRD, TRUTH, Job
from tests.tables import blobs, source
from tests.test_cli import exit_code


@pytest.fixture
def job(here):
    return Job("local")


def page_of(date):
    assert exit_code("report", "job.yaml", "--date", date, "--out", "page.html") == 0
    with open("page.html") as file:
        return file.read()


def tiles_of(page):
    found = re.findall(r'<h3>(.*?)</h3><p class="figure">(.*?)</p><p class="note">(.*?)</p>', page)
    return {title: (figure, html.unescape(detail)) for title, figure, detail in found}


def table_under(heading, page):
    table = re.search(rf"(?s)<h2>{heading}</h2>.*?</table>", page)[0]
    rows = re.findall(r"(?s)<tr>(.*?)</tr>", table)
    return [[html.unescape(cell) for cell in re.findall(r"<t[dh][^>]*>([^<]*)<", row)] for row in rows]


def test_the_report_counts_each_case_and_its_value_once(job):
    frame = FRAME.assign(amount=np.where(FRAME.id % 10, FRAME.id % 97, -50.0))
    keys = {"value": "amount", "exclude": ["amount"], "review": {"top": 40, "audit": 150}}
    page = job.run(frame, FIRST, **keys).report.read_text()
    assert not {"Cases found so far", "Value found so far", "Hit rate of the list", "Still hidden"} & {*tiles_of(page)}
    assert "Against the naive baseline" in tiles_of(page)
    assert not re.search("Reviews by night|Drift since|The audit of", page)

    job.run(frame, FIRST, **keys)  # a rerun lists the same rows again
    first = job.rows("review_queue", FIRST)
    job.answer(first.id)
    job.run(date=SECOND, **keys)
    second = job.rows("review_queue", SECOND).query("kind == 'top'")[:25]
    job.answer(second.id)
    job.answer(second.id[:1], "withdrawn")
    job.run(date=THIRD, **keys)

    def night(date, queue):
        hits, top = queue.id[TRUTH[queue.id]], queue.id[queue.kind == "top"]
        value = frame.amount[hits].clip(lower=0).sum()
        return [str(date), str(len(queue)), str(len(hits)), f"{value:,.0f}", f"{TRUTH[top].mean():.0%}"]

    nights = [night(SECOND, second[1:]), night(FIRST, first)]
    page = page_of(THIRD)
    assert [row[:5] for row in table_under("Reviews by night", page)[1:]] == nights
    tiles = tiles_of(page)
    hits = [each for each in [*first.id, *second.id[1:]] if TRUTH[each]]
    assert list(tiles)[:4] == ["Cases found so far", "Value found so far", "Hit rate of the list", "Still hidden"]
    assert tiles["Cases found so far"][0] == str(len(hits))
    assert tiles["Value found so far"][0] == f"{frame.amount[hits].clip(lower=0).sum():,.0f}"
    assert tiles["Hit rate of the list"][0] == nights[0][4]
    hidden = job.rows("metrics", FIRST).set_index("metric").value["hidden_positives"]
    assert tiles["Still hidden"][0] == f"about {hidden - len(hits):,.0f}"
    assert tiles_of(page_of(FIRST))["Cases found so far"][0] == nights[1][2]


def test_with_time_the_forward_figures_lead(job, capsys):
    days = FRAME.id * 7919 % 100
    frame = FRAME.assign(at=pd.Timestamp("2026-06-01") + pd.to_timedelta(days, "D"), s=FRAME.s * (days < 90))
    result = job.run(frame, time="at", label_delay="10d")
    metrics = result.metrics.set_index("metric").value
    young = f"{result.row_counts['young']:,}"
    title, (figure, detail) = next(iter(tiles_of(page := result.report.read_text()).items()))
    budget = re.fullmatch(r"Forward recall, top (\d+)%", title)[1]
    assert figure == f"{metrics[f'forward_recall_at_{budget}pct']:.0%}"
    assert f"forward AUC is {metrics['forward_auc']:.2f}" in detail
    assert f"Labels take 10 days to arrive, so {young} rows are too new" in page
    print_summary(result)
    printed = capsys.readouterr().out
    assert re.search(r"(?m)^  (\w+)", printed)[1] == "forward_auc"
    assert f"label_delay_days is 10, so {young} young rows" in printed


def test_a_noise_report_shows_the_suggestions_the_source_and_the_audit(job):
    right = np.where(FRAME.a > 0.5, "<b>high", "low")
    clerk = "c" + (FRAME.id % 12).astype(str)
    given = np.where((clerk == "c3") | (FRAME.id % 50 == 0), np.where(right == "low", "<b>high", "low"), right)
    keys = {"label": "level", "method": {"name": "label_noise", "trees": 30}, "review": {"top": 30, "audit": 200}}
    job.run(FRAME.drop(columns="s").assign(level=given, clerk=clerk), **keys)
    queue = job.rows("review_queue").id
    pd.DataFrame({"id": queue, "level": right[queue]}).to_csv("answers.csv", index=False)
    assert exit_code("verdicts", "job.yaml", "answers.csv") == 0

    page = page_of(FIRST)
    assert "<b>" not in page
    flagged = job.rows("label_issues").query("is_label_issue").given_label.value_counts()
    assert table_under("Given against suggested classes", page) == [
        ["Given", "<b>high", "low"],
        ["<b>high", "", str(flagged["<b>high"])],
        ["low", str(flagged["low"]), ""],
    ]
    assert table_under("Worst sources of errors", page)[1][:2] == ["clerk", "c3"]
    tiles = tiles_of(page)
    assert tiles["Wrong labels found so far"][0] == str((given != right)[queue].sum())
    lower, upper = map(float, re.findall(r"([\d.]+)%", tiles["Wrong labels"][1]))
    assert lower < 100 * (given != right).mean() < upper


def test_the_baseline_beats_a_method_that_cannot_see_the_pattern():
    frame, _ = blobs(3000)
    is_positive = (frame.c * frame.d > 0.8) & (frame.id % 2 == 0)  # no straight line separates these
    sampled = source(frame.assign(s=is_positive.astype(int)))

    def figures(**spec):
        method = method_from(spec)
        model, own = method.fit(sampled)
        return {metric.metric: metric for metric in own + baseline_metrics(method, model, sampled)}

    linear, naive = figures(name="biased_svm"), figures(name="naive")
    gain, baseline = linear["gain_over_baseline"], linear["baseline_recall_at_5pct"]
    assert gain.upper < 0
    assert gain.value == pytest.approx(linear["recall_at_5pct"].value - baseline.value)
    assert linear["baseline_auc"].value == pytest.approx(naive["auc"].value, abs=0.01)
    assert "gain_over_baseline" not in naive

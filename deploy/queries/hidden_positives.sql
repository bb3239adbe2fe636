-- Each answered audit's count of the positives among the unlabeled rows.
SELECT run_date, round(value) AS hidden_positives, round(lower) AS at_least, round(upper) AS at_most
FROM metrics WHERE metric = 'hidden_positives' ORDER BY run_date

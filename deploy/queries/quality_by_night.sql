-- Held-out quality and stability, from complete runs only.
SELECT run_date,
       max(CASE WHEN metric = 'auc' THEN value END) AS auc,
       max(CASE WHEN metric = 'recall_at_1pct' THEN value END) AS recall_at_1pct,
       max(CASE WHEN metric = 'score_drift' THEN value END) AS score_drift,
       max(CASE WHEN metric = 'turnover' THEN value END) AS turnover
FROM metrics WHERE run_id IN (SELECT run_id FROM runs WHERE status = 'succeeded')
GROUP BY run_date ORDER BY run_date

-- The last runs, with the cause of each failure.
SELECT run_date, run_id, status, row_counts['input'] AS input_rows, error FROM runs ORDER BY finished_at DESC LIMIT 20

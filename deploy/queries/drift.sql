-- The columns that moved most since the last night. Above 0.25 is a marked change.
SELECT substr(metric, 7) AS input_column, value AS stability_index
FROM latest_metrics WHERE metric LIKE 'drift:%' ORDER BY value DESC

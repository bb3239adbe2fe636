-- Tonight's queue, with an empty column for answers. It shows which rows are the audit: for a blind file, use pu-spark queue.
SELECT *, '' AS verdict FROM latest_review_queue ORDER BY rank

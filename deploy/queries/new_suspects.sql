-- The top suspects that the last night did not list.
SELECT * FROM latest_review_queue WHERE kind = 'top' AND is_new ORDER BY rank

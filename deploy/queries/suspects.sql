-- Tonight's queue for investigators, with an empty column for their answers.
SELECT *, '' AS verdict FROM latest_review_queue ORDER BY rank

# Find the words, categories and ranges that mark positives, and rank by 1-DNF.
# `pu-spark demo` writes the table that this reads.
input: pu-spark-demo/accounts.parquet
id: account_id
label: confirmed_fraud
text: [last_message]
output: out/one_dnf
method: one_dnf  # the exact rule is {name: one_dnf, min_support: 0, min_lift: 1}

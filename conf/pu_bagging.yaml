# Rank hidden positives. `pu-spark demo` writes the table that this reads.
input: pu-spark-demo/accounts.parquet  # a Delta or Parquet path, or a catalog table
id: account_id                         # one column or a list; unique and never null
label: confirmed_fraud                 # or `positives: confirmed.csv`, a file or table of ids
output: out/pu_bagging                 # a folder or URI, or a catalog schema

# The rest is optional.
method: {name: pu_bagging, trees: 300}
exclude: [last_message]                # features are all other columns, unless `features` lists them
prior: 0.04                            # all positives as a share of all rows; fills `probability`
entities: [device_id]                  # rows that share a value are judged together
# where: "snapshot_date = :run_date"
# group: customer_id                   # rows that must be held out together

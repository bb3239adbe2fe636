# Flag rows whose label looks wrong. `pu-spark demo` writes the table that this reads.
input: pu-spark-demo/accounts.parquet
id: account_id
label: segment  # two or more classes, of any type
exclude: [confirmed_fraud, last_message]
output: out/dps
method: dps     # label_noise is the recommended filter

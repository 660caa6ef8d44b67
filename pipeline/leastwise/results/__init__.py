"""The frozen records that stages return. `Results` is `results.json`, and its schema comes from here."""

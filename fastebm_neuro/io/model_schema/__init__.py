"""model.json: its explicit schema, the migrations from earlier versions, and the file itself."""

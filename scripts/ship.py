"""Copy a trained model into the repository, as the shipped `ceph` or `hand`. Its card is kept up by hand."""

import argparse

from anatomark import files, store

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("name", choices=store.SHIPPED_MODELS)
arguments = parser.parse_args()

source, target = store.StoredModel(arguments.model), store.SHIPPED_MODELS[arguments.name]
for name in (store.WEIGHTS, store.ANATOMY, store.SEEN, store.CALIBRATION):
    files.copy(source.folder / name, target / name)
credit = {"authors": "The Anatomark developers", "copyright": "Apache-2.0; for the weights, see docs/data_license.txt."}
files.write_json(target / store.METADATA, source.metadata | credit)

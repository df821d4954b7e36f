#!/usr/bin/env bash
# Install the last commit outside the checkout, from a wheel and from a git URL; predict and train with each.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-$root/.venv/bin/python}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

"$python" -m pip wheel --quiet --no-deps --wheel-dir wheel "$root"
libraries=$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')

for source in wheel/*.whl "git+file://$root"; do
  rm -rf env job
  "$python" -m venv --without-pip env
  "$python" -m pip --python env/bin/python install --quiet --no-deps "$source"
  # Borrow the dependencies. The borrowed folder's own .pth files, and so the checkout, stay out of reach.
  echo "$libraries" > "$(env/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/borrowed.pth"
  env/bin/python -c 'import sys, anatomark; assert anatomark.__file__.startswith(sys.prefix), anatomark.__file__'

  env/bin/anatomark phantom job/data --count 6
  env/bin/anatomark predict job/data/images/000.png --model ceph --out job/ceph
  grep -q '"sella"' job/ceph/000.png.json
  env/bin/anatomark train job/data --out job/model --epochs 1 --recipe quick
  env/bin/anatomark predict job/data/images/000.png --model job/model --out job/own
  grep -q '"thumb tip"' job/own/000.png.json
  echo "installed from $source: predicts and trains"
done

# A shared model, through MONAI's own commands, far from the checkout.
env/bin/anatomark export ceph --zip job/skulls.zip
env/bin/python -m monai.bundle download skulls --url "file://$work/job/skulls.zip" --bundle_dir job/bundles >/dev/null
env/bin/python -m monai.bundle run inference --config_file job/bundles/skulls/configs/inference.json \
  --dataset_dir job/data/images/000.png --output_dir job/shared >/dev/null
cmp job/ceph/000.png.json job/shared/000.png.json
echo "an exported bundle gives the same result"

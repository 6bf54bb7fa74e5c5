"""The files in deploy/, as data."""

from pathlib import Path

from ruamel.yaml import YAML

CHECKOUT = Path(__file__).parents[2]
DEPLOY = CHECKOUT / "deploy"
yaml = YAML(typ="safe")

MANIFESTS = {each["kind"]: each for each in yaml.load_all(DEPLOY / "kubernetes.yaml")}
POD = MANIFESTS["Deployment"]["spec"]["template"]["spec"]
CONFIGS = {
    "kubernetes": MANIFESTS["ConfigMap"]["data"]["draftwire.yaml"],
    **{str(path.relative_to(DEPLOY)): path.read_text() for path in DEPLOY.rglob("draftwire*.yaml")},
}

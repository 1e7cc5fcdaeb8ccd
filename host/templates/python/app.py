"""vendor/wit/policy.wit documents every type. `print` goes to sakeeper's log."""

import json

import sakeeper
from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import decide


@sakeeper.policy
class Decide(exports.Decide):
    def configure(self, settings: str) -> bytes:
        match json.loads(settings):
            case {"pullSecret": str(name), **others} if not others:
                return name.encode()
            case _:
                raise Err("settings: give exactly one key, `pullSecret`, with a name")

    def describe(self, settings: bytes | None) -> decide.Description:
        inputs = decide.Inputs(None, None, decide.AccountInput.UNREAD, None, None)
        return decide.Description(name="my-policy", version="0.1.0", scope=None, inputs=inputs)

    def evaluate(self, settings: bytes, request: decide.Request) -> decide.Decision:
        if "team" not in dict(request.namespace.labels):
            return decide.Decision_OutOfScope("it has no team label")
        default = decide.WantedAccount(
            name="default",
            create=True,
            labels=[],
            annotations=[],
            image_pull_secrets=[settings.decode()],
            automount_token=None,
            roles=[],
            reason="it is a team's namespace",
        )
        # The controller needs `--allow-resource resourcequotas` for this.
        quota = decide.WantedObject(
            api_version="v1",
            kind="ResourceQuota",
            name="pods",
            fields=json.dumps({"spec": {"hard": {"pods": "100"}}}),
            reason="it is a team's namespace",
        )
        wanted = decide.Wanted([default], bindings=[], secrets=[], others=[quota], problems=[])
        return decide.Decision_InScope(wanted)

"""Gives each namespace whose name matches a regular expression a `preview` account.

The account is labelled with the expression's named groups.
"""

import json
import re

import sakeeper
from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import decide


@sakeeper.policy
class Decide(exports.Decide):
    def configure(self, settings: str) -> bytes:
        match json.loads(settings):
            case {"pattern": str(pattern), **others} if not others:
                try:
                    re.compile(pattern)
                except re.error as error:
                    raise Err(f"settings.pattern: {error}") from error
                return pattern.encode()
            case _:
                raise Err("settings: give exactly one key, `pattern`, with a string")

    def describe(self, settings: bytes | None) -> decide.Description:
        return decide.Description(name="previews", version="0.1.0", scope=None, inputs=None)

    def evaluate(self, settings: bytes, request: decide.Request) -> decide.Decision:
        found = re.fullmatch(settings.decode(), request.namespace.name)
        if found is None:
            return decide.Decision_OutOfScope("its name does not match the pattern")
        preview = account("preview")
        preview.labels = [(key, part) for key, part in found.groupdict().items() if part]
        preview.automount_token = False
        accounts = [account("default"), preview]
        wanted = decide.Wanted(accounts, bindings=[], secrets=[], others=[], problems=[])
        return decide.Decision_InScope(wanted)


def account(name: str) -> decide.WantedAccount:
    return decide.WantedAccount(
        name=name,
        create=True,
        labels=[],
        annotations=[],
        image_pull_secrets=[],
        automount_token=None,
        roles=[],
        reason="it is a preview namespace",
    )

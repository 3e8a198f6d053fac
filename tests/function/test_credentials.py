import base64
import json

import pytest

from nodeyard.aws.pools.credentials import Keys, sign_in_from
from nodeyard.cloudprovider.adoption.source import CredentialSources
from tests.rig.azure import sample
from tests.rig.crossplane import AZURE, EARLIER, request

ROLES = [f"arn:aws:iam::111122223333:role/{name}" for name in ("first", "second")]
FROM_SECRET = {"source": "Secret", "secretRef": {"namespace": "system", "name": "keys", "key": "ini"}}


def ini(key):
    return f"[default]\naws_access_key_id = {key}\naws_secret_access_key = hush%hush\n"


def objects(secret="[default]\n", **spec):
    return [
        {"apiVersion": "aws.upbound.io/v1beta1", "kind": "ProviderConfig", "metadata": {"name": "aws"}, "spec": spec},
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "keys", "namespace": "system"},
            "data": {"ini": base64.b64encode(secret.encode()).decode()},
        },
    ]


@pytest.fixture
def sts(aws, monkeypatch):
    """Grants keys named after the role, so that the log shows who made each call."""

    def grant(call):
        keys = {"AccessKeyId": call.params["RoleArn"].rpartition("/")[2], "SecretAccessKey": "s", "SessionToken": "t"}
        return {"Credentials": keys}

    for action in ("sts:AssumeRole", "sts:AssumeRoleWithWebIdentity"):
        monkeypatch.setitem(aws.handlers, action, grant)


def readers(aws):
    return {call.access_key for call in aws.calls if call.service != "sts"}


@pytest.mark.parametrize("legacy", [False, True])
def test_every_role_of_the_chain_is_assumed_in_order(crossplane, aws, sts, legacy):
    chain = [{"roleARN": ROLES[0]}, {"roleARN": ROLES[1], "externalID": "outside"}]
    config = objects(credentials={"source": "IRSA"}, assumeRoleChain=chain)
    assert len(crossplane.run(request(cloudProviderConfigRef="aws"), config, legacy=legacy).added) == 6
    assumed = [
        (call.access_key, call.params["RoleArn"], call.params.get("ExternalId")) for call in aws.calls_to("AssumeRole")
    ]
    assert assumed == [("testing", ROLES[0], None), ("first", ROLES[1], "outside")]
    assert readers(aws) == {"second"}


@pytest.mark.parametrize(
    "step, credentials, reader",
    [
        (None, {}, "testing"),
        (None, FROM_SECRET, "from-secret"),
        ({"any-name": ini("from-step")}, FROM_SECRET, "from-step"),
        ({"aws": ini("from-step"), "other": "x"}, {}, "from-step"),
        ({"azure": "{}"}, {}, "testing"),
        (None, {"source": "WebIdentity", "webIdentity": {"roleARN": ROLES[0]}}, "first"),
    ],
)
def test_the_base_identity_with_an_empty_chain(crossplane, aws, sts, step, credentials, reader):
    config = objects(ini("from-secret"), credentials=credentials, assumeRoleChain=[])
    assert len(crossplane.run(request(cloudProviderConfigRef="aws", credentials=step), config).added) == 6
    assert readers(aws) == {reader}
    tokens = [call.params["WebIdentityToken"] for call in aws.calls_to("AssumeRoleWithWebIdentity")]
    assert tokens == (["the-pods-token"] if reader == "first" else [])


@pytest.mark.parametrize(
    "config, named",
    [
        ([], "ProviderConfig/aws (aws.upbound.io/v1beta1) was not found"),
        (objects(credentials=FROM_SECRET)[:1], "Secret/system/keys (v1) was not found"),
        (objects("aws_secret_access_key = hush", credentials=FROM_SECRET), "INI profile"),
        (objects(credentials={"source": "Secret"}), "secretRef needs"),
        (objects(credentials={"source": "Upbound"}), "source is Upbound"),
        (objects(assumeRoleChain=[{}]), "assumeRoleChain[0].roleARN"),
    ],
)
def test_unusable_credentials_are_fatal_and_never_quoted(crossplane, aws, config, named):
    reply = crossplane.run(request(cloudProviderConfigRef="aws"), config)
    assert named in reply.fatal[0]
    assert "hush" not in str(reply.raw)
    assert aws.calls == []


@pytest.mark.parametrize(
    "secret",
    [
        '\ufeff[Default]\r\nAWS_ACCESS_KEY_ID="id"\r\naws_secret_access_key = a/b+c # ours\r\naws_session_token =\r\n',
        "aws_access_key_id = id\n  aws_secret_access_key = a/b+c\n[other]\naws_access_key_id = other",
        "[DEFAULT]\naws_access_key_id = id\naws_secret_access_key = a/b+c",
    ],
)
def test_a_profile_is_read_as_loosely_as_the_provider_reads_it(secret):
    assert sign_in_from(CredentialSources(secret.encode(), None, None)).base == Keys("id", "a/b+c")


def test_while_it_waits_for_the_provider_config_the_objects_that_exist_stay_desired(crossplane, aws):
    existing = crossplane.run(request()).added
    observed = {key: each | {"status": {"atProvider": {}}} for key, each in existing.items()}
    aws.calls.clear()
    reply = crossplane.call(request(cloudProviderConfigRef="aws", observed={"cluster": EARLIER} | observed))
    assert (reply.added, reply.fatal, aws.calls) == (existing, [], [])


def test_azure_signs_in_with_the_steps_credentials(crossplane, arm):
    def run(secret):
        step = {"tenantId": sample.TENANT, "clientId": sample.CLIENT_ID, "clientSecret": secret}
        return crossplane.run(request(credentials={"azure": json.dumps(step)}, **AZURE))

    assert len(run(sample.CLIENT_SECRET).added) == 14
    for refused in (run("hush"), run(["hush"])):
        assert "credentials" in refused.fatal[0]
        assert "hush" not in str(refused.raw)


@pytest.mark.parametrize(
    "step, reference, reader",
    [
        ({}, None, "shared"),
        ({"providerConfigKind": "ProviderConfig"}, None, "team"),
        ({}, {"kind": "ProviderConfig", "name": "aws"}, "team"),
        ({}, {"kind": "ProviderConfig", "name": "another"}, "shared"),
    ],
)
def test_a_namespaced_composite_uses_the_namespaced_api_and_only_its_own_secrets(
    crossplane, aws, step, reference, reader
):
    older, shared_secret = objects(ini("shared"), credentials=FROM_SECRET)
    shared = older | {"apiVersion": "aws.m.upbound.io/v1beta1", "kind": "ClusterProviderConfig"}
    own = shared | {"kind": "ProviderConfig", "metadata": {"name": "aws", "namespace": "team"}}
    own_secret = objects(ini("team"))[1] | {"metadata": {"name": "keys", "namespace": "team"}}
    made = request(
        metadata={"namespace": "team"},
        claimRef=None,
        cloudProviderConfigRef="aws",
        step={"spec": {"clusterRef": "cluster", **step}},
        observed={"cluster": EARLIER | {"spec": {"providerConfigRef": reference}}},
    )
    reply = crossplane.run(made, [older | {"spec": {}}, shared, shared_secret, own, own_secret])
    assert (len(reply.added), readers(aws)) == (6, {reader})

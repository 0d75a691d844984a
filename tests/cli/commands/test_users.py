import pytest


def test_a_user_is_added_listed_and_deleted_by_mechanism(kbroker, group):
    def stored():
        return {user["name"]: user["iterations"] for user in kbroker.json("users", "list")}.get(group)

    kbroker("users", "set", group, input="sesame\n")
    kbroker("users", "set", group, "--password", "other", "-m", "scram-sha-512", "--iterations", 8192)
    assert stored() == {"SCRAM-SHA-256": 4096, "SCRAM-SHA-512": 8192}
    assert [group, "SCRAM-SHA-512", "8192"] in kbroker.rows("users", "list")
    assert f"did you mean '{group}'?" in kbroker.error("users", "delete", group, f"{group}x")
    kbroker("users", "delete", group, "-m", "SCRAM-SHA-256")
    assert stored() == {"SCRAM-SHA-512": 8192}
    kbroker("users", "delete", group, "nobody", "--if-exists")
    assert stored() is None


@pytest.mark.parametrize(
    ("flags", "typed", "message"),
    [([], b"", "password is empty"), ([], b"\xe9\n", "UTF-8"), (["--iterations", 99999], b"a", "at most 16384")],
)
def test_a_bad_password_adds_no_user(kbroker, group, flags, typed, message):
    assert message in kbroker.error("users", "set", group, *flags, input=typed)
    assert group not in kbroker("users", "list", "--quiet")


@pytest.mark.parametrize(
    "settings", [{"listeners": "SASL_PLAINTEXT://127.0.0.1:0", "sasl.users": "admin:secret"}], ids=["sasl"]
)
def test_a_new_user_can_log_in_until_it_is_deleted(commands_at, broker):
    kbroker = commands_at(broker.address)
    kbroker("users", "set", "ann", "--user", "admin:secret", input="\ufeffsé same\r\n".encode())
    assert kbroker("users", "list", "-q", "--user", "ann:sé same") == "ann\n"
    kbroker("users", "delete", "ann", "--user", "admin:secret")
    assert kbroker.attempt("users", "list", "--user", "ann:sé same").exit_code == 1

"""The console says what an answer does not cover, and what an import made."""

import json

from playwright.sync_api import expect


def test_no_all_clear_is_given_for_a_vhost_that_refused_the_user(visitor, api):
    api.write("vhosts", "closed")
    api.delete("permissions", "closed", "guest")
    visitor.page.goto(visitor.url)
    visitor.log_in()
    visitor.settle()
    for path, query in ("doctor", {}), ("find", {"id": "4711"}), ("overview", {}):
        visitor.open(path, **query)
        visitor.shows("This leaves out {count:virtual host|virtual hosts}: {names}", count=1, names="closed")
        expect(visitor.main).not_to_contain_text("Nothing to fix")
        expect(visitor.main).not_to_contain_text("Nothing is lost")


def test_doctor_says_how_much_the_user_may_not_read(visitor, api):
    api.write("queues", "/", "theirs", json={"durable": True})
    api.permit("/", "guest", read="^mine$")
    visitor.page.goto(visitor.url + "#/doctor")
    visitor.log_in()
    expect(visitor.main).to_contain_text("may not read 1 of its queues and exchanges")


def test_import_says_how_many_of_each_thing_it_made(console, tmp_path):
    file = tmp_path / "definitions.json"
    file.write_text(json.dumps({"vhosts": [{"name": "/"}], "queues": [{"vhost": "/", "name": it} for it in "ab"]}))
    console.go_to("Definitions")
    console.main.get_by_label("File").set_input_files(file)
    console.press("Import")
    console.submit("Import")
    console.shows("Created: {counts}", counts="Queues 2")
    console.shows("There already: {counts}", counts="Virtual hosts 1")

"""The routes of lost and found, find, peek and move, in the default virtual host."""

from .checks import eventually


def payloads(items):
    return [item["payload"] for item in items]


def answer(response):
    assert response.status_code == 200, response.text
    return response.json()


def refused(response, status, phrase=""):
    assert response.status_code == status, response.text
    assert phrase in response.json()["reason"]


class Held:
    def __init__(self, api, **options):
        self.api, self.options = api, options

    def get(self, *path, **parameters):
        return self.api.get(*path, params=parameters, **self.options)

    def post(self, *path, **body):
        return self.api.post(*path, json=body, **self.options)

    def items(self, *path, **parameters):
        """Follows the cursor to the end of a list."""
        items, after = [], None
        while True:
            page = answer(self.get(*path, after=after, **parameters))
            assert len(page["items"]) <= parameters.get("limit", 100)
            items += page["items"]
            if (after := page["next"]) is None:
                return items
            assert page["items"]

    def lost(self, **parameters):
        return self.items("lost", "/", **parameters)

    def await_lost(self, count):
        eventually(lambda: sum(kept for kept, _ in self.summary().values()), count)
        return self.lost()

    def summary(self, **parameters):
        """(kept, total) for each source's name and reason."""
        rows = self.items("lost", "/", "summary", **parameters)
        return {(row["source"]["name"], row["reason"]): (row["kept"], row["total"]) for row in rows}

    def replay(self, **selection):
        reply = answer(self.post("lost", "/", "replay", **selection))
        return reply["replayed"], reply["remaining"]

    def discard(self, **selection):
        return answer(self.post("lost", "/", "discard", **selection))["discarded"]

    def find(self, **parameters):
        return self.items("messages", "/", **parameters)

    def peek(self, queue, **parameters):
        return self.items("queues", "/", queue, "messages", **parameters)

    def move(self, queue, **selection):
        reply = answer(self.post("queues", "/", queue, "move", **selection))
        return reply["moved"], reply["remaining"]

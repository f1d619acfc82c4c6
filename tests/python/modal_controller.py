"""Drives a hub with the modal-cursor package, which was written for Cursor's API."""

import os

from modal_cursor import registry


def main() -> None:
    endpoint, key = os.environ["CURSOR_API_ENDPOINT"], os.environ["CURSOR_API_KEY"]
    client = registry.cursor_client(endpoint, key)
    shop = registry.Repository.from_url("https://github.com/acme/shop")
    for repository in (None, shop):
        pool = registry.PoolRegistration(
            name="modal", scope="team", worker_ready_timeout_s=30, repository=repository
        )
        registry.register_pool(client, pool)
    rows = [pool for pool in registry.list_pools(client) if pool.name == "modal"]
    assert [pool.repository for pool in rows] == [None, shop], rows

    def create_agent() -> str:
        body = {"env": {"type": "pool", "name": "modal"}, "repos": [{"url": shop.url}]}
        return str(client.post("/v1/agents", json=body).json()["agent"]["id"])

    # More than fit on a page.
    listed = [create_agent() for _ in range(60)]
    requests, cursor = registry.list_pending_requests(client)
    assert [request.request_id for request in requests] == listed

    watched = create_agent()
    events = registry.watch_pending_requests(client, cursor)
    request = next(events).request
    assert request and (request.request_id, request.repo_url) == (watched, shop.url)

    registry.claim_pending_request(client, watched, "pw_123")
    assert next(events).event == "claimed"
    assert not registry.worker_connected(client, "pw_123")
    assert registry.worker_connected(client, "present")
    registry.release_claim(client, watched)
    assert next(events).event == "created"
    registry.release_claim(client, watched)
    print("done")


if __name__ == "__main__":
    main()

"""How nodes become a cluster, and which ones it refuses."""


def test_every_node_serves_amqp_and_http(cluster):
    for number, node in enumerate(cluster.nodes):
        ch = node.channel()
        ch.put(ch.queue(name="q"), str(number))
        assert node.api.read("queues", "/", "q")["messages"] == number + 1
        assert node.health().status_code == 200
    assert cluster.followers()[0].channel().drain("q") == ["0", "1", "2"]

from tests.operator.cluster.test_termination import DAEMON
from tests.rig.cluster.autoscaling import EVERY_CONTROLLER, QUICK, claim_names, requiring
from tests.rig.kubernetes.processes import eventually


def test_a_pod_whose_room_a_daemon_set_takes_on_every_node_gets_two_nodes_and_an_event(aws):
    def asking(cpu):
        return [{"name": "main", "image": "none", "resources": {"requests": {"cpu": cpu}}}]

    def crowd_new_nodes():
        for name in (node["metadata"]["name"] for node in aws.api.list("Node")):
            aws.apply(aws.pod(f"agent-{name}", name, metadata=DAEMON, containers=asking("500m")))
        is_refused = "does not fit on the nodes that were launched" in str(aws.events("FailedScheduling"))
        return is_refused or len(claim_names(aws)) > 2

    pool = aws.pool(node=requiring("m5.large"), disruption={"consolidateAfter": "Never"})
    aws.apply(aws.cloud.node_class(), pool, aws.pod("web", None, containers=asking("1700m")))
    refused = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    aws.api.patch("Pod", "web", {"status": {"conditions": [refused]}}, subresource="status")
    aws.start_operator(EVERY_CONTROLLER, *QUICK)
    eventually(crowd_new_nodes)
    assert len(claim_names(aws)) <= 2

package controlplane

import (
	"strings"
	"time"
)

// How long the HPA controller distrusts a new pod.
const (
	InitialReadinessDelay = 2 * time.Second
	CPUInitialization     = 5 * time.Second
)

// etcdFlags suit both etcd 3.4, which conda-forge has, and 3.6.
func etcdFlags(clientURL, peerURL string) []string {
	return []string{
		"--data-dir=etcd",
		"--unsafe-no-fsync",
		"--listen-client-urls=" + clientURL,
		"--advertise-client-urls=" + clientURL,
		"--listen-peer-urls=" + peerURL,
		"--initial-advertise-peer-urls=" + peerURL,
		"--initial-cluster=default=" + peerURL,
		// A lone member still waits out an election before it serves.
		"--heartbeat-interval=50",
		"--election-timeout=250",
	}
}

func apiServerFlags(etcdURL, port string) []string {
	return []string{
		"--etcd-servers=" + etcdURL,
		"--bind-address=127.0.0.1",
		"--secure-port=" + port,
		// Loopback is not allowed in the endpoints of the `kubernetes` Service, so it gets none.
		"--advertise-address=127.0.0.1",
		"--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=10.96.0.0/16",
		"--egress-selector-config-file=" + egressFile,
		"--kubelet-preferred-address-types=InternalIP",
		"--tls-cert-file=" + certificateFile,
		"--tls-private-key-file=" + keyFile,
		"--token-auth-file=" + tokensFile,
		"--authorization-mode=RBAC",
		// For deploy/gitops/hold.yaml, which a cluster from 1.36 on takes as it is.
		"--feature-gates=MutatingAdmissionPolicy=true",
		"--runtime-config=admissionregistration.k8s.io/v1beta1=true",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + keyFile,
		"--service-account-signing-key-file=" + keyFile,
		// No node lifecycle controller runs that would take the not-ready taint off again.
		"--disable-admission-plugins=TaintNodesByCondition",
		"--profiling=false",
	}
}

func controllerManagerFlags() []string {
	controllers := []string{
		"clusterrole-aggregation-controller",
		"deployment-controller",
		"disruption-controller",
		"endpoints-controller",
		"endpointslice-controller",
		"garbage-collector-controller",
		"horizontal-pod-autoscaler-controller",
		"job-controller",
		"namespace-controller",
		"replicaset-controller",
		"replicationcontroller-controller",
		"resourcequota-controller",
		"serviceaccount-controller",
		"statefulset-controller",
		"ttl-after-finished-controller",
	}
	return []string{
		"--kubeconfig=" + kubeconfigFile,
		"--controllers=" + strings.Join(controllers, ","),
		"--leader-elect=false",
		"--secure-port=0",
		"--kube-api-qps=500",
		"--kube-api-burst=1000",
		"--horizontal-pod-autoscaler-sync-period=2s",
		"--horizontal-pod-autoscaler-initial-readiness-delay=" + InitialReadinessDelay.String(),
		"--horizontal-pod-autoscaler-cpu-initialization-period=" + CPUInitialization.String(),
	}
}

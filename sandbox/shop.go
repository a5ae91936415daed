package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/serin-rollouts/serin/sandbox/internal/shop"
)

// Image is the repository of the sample service. Any other that ends in /shop acts the same, by its tag:
//
//	v1, v2, v3   healthy
//	bad, flaky   answer 50 % and 5 % of requests with a 500
//	panicky      panics in half of its requests, which its metrics never count
//	slow         takes 300 ms for a request
//	hungry       uses 8 ms of CPU for a request
//	crash        exits at start
//	unready      never passes its readiness probe
//	throttled    cannot be pulled: the registry answers 429
//	any other    cannot be pulled: not found
//
// The container's environment, with its envFrom sources, overrides the tag: ERROR_RATE, PANIC_RATE and HANG_RATE (0 to 1),
// ERROR_CODE (500), DELAY_MS, BURN_MS, WARMUP_MS (until ready), MAX_RPS (503 above it), LINGER_MS (serves on after deletion; 3000),
// ERRORS_AFTER_MS (healthy until then), ORDER_RATE (the share of requests that order),
// CRASH=1, CRASH_AFTER_MS, OOM_AFTER_MS, ACCESS_LOG=1 and NO_METRICS=1. BUILD changes its image ID, as if the tag had moved.
// EXTRA_CPU (millicores) and EXTRA_MEMORY (MiB) add to its reported usage, and UNMEASURED=1 hides that.
// With RELAY_PORT the pod passes every request on to that port of this machine, and so stands for any server.
//
// Containers of other images just run, or complete if they are ordinary init containers or a Job's.
const Image = "sandbox.test/shop"

// Shop returns the sample service, as a team would write it that has never heard of canaries.
func Shop(namespace, image string) (*appsv1.Deployment, *corev1.Service) {
	const name = "shop"
	labels := func() map[string]string { return map[string]string{"app": name} } // callers may edit one alone
	port := intstr.FromString("http")
	container := corev1.Container{
		Name:  name,
		Image: image,
		Ports: []corev1.ContainerPort{{Name: port.StrVal, ContainerPort: shop.Port}},
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
			corev1.ResourceCPU:    resource.MustParse("20m"),
			corev1.ResourceMemory: resource.MustParse("16Mi"),
		}},
		ReadinessProbe: &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/ready", Port: port}},
			PeriodSeconds: 1,
		},
	}
	deployment := &appsv1.Deployment{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: labels()},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(4)),
			Selector: &metav1.LabelSelector{MatchLabels: labels()},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{
					Labels:      labels(),
					Annotations: map[string]string{"prometheus.io/scrape": "true", "prometheus.io/port": strconv.Itoa(shop.Port)},
				},
				Spec: corev1.PodSpec{Containers: []corev1.Container{container}},
			},
		},
	}
	service := &corev1.Service{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Service"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: labels()},
		Spec: corev1.ServiceSpec{
			Selector: labels(),
			Ports:    []corev1.ServicePort{{Name: port.StrVal, Port: 80, TargetPort: port}},
		},
	}
	return deployment, service
}

// ShopHost is the Host header for the shop that RunWithShop deploys.
const ShopHost = "shop.test"

const shopRoute = `{"apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRoute", "metadata": {"name": "shop"},
	"spec": {"parentRefs": [{"name": "sandbox"}], "hostnames": ["` + ShopHost + `"],
	"rules": [{"backendRefs": [{"name": "shop", "port": 80}]}]}}`

// RunWithShop starts a cluster, deploys the shop, calls use and stops the cluster. Ctrl-C cancels the context.
func RunWithShop(use func(context.Context, *Cluster) error) (err error) {
	klog.SetLogger(logr.Discard()) // client-go logs an error whenever a pod's end cuts a call short
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cluster, err := Start(ctx, os.Stderr)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	if err := cluster.deployShop(ctx); err != nil {
		return fmt.Errorf("deploy the shop: %w", err)
	}
	return use(ctx, cluster)
}

// deployShop deploys v1 and its route in the default namespace. It returns once the Service has every pod, so that no request is dropped.
func (c *Cluster) deployShop(ctx context.Context) error {
	const namespace = metav1.NamespaceDefault
	config, err := clientcmd.BuildConfigFromFlags("", c.Kubeconfig)
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	deployment, service := Shop(namespace, Image+":v1")
	if _, err := client.CoreV1().Services(namespace).Create(ctx, service, metav1.CreateOptions{}); err != nil {
		return err
	}
	if err := client.RESTClient().Post().AbsPath("/apis/gateway.networking.k8s.io/v1/namespaces", namespace, "httproutes").
		SetHeader("Content-Type", "application/json").Body([]byte(shopRoute)).Do(ctx).Error(); err != nil {
		return err
	}
	if _, err := client.AppsV1().Deployments(namespace).Create(ctx, deployment, metav1.CreateOptions{}); err != nil {
		return err
	}
	ofShop := metav1.ListOptions{LabelSelector: "kubernetes.io/service-name=" + service.Name}
	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, false, func(ctx context.Context) (bool, error) {
		found, err := client.DiscoveryV1().EndpointSlices(namespace).List(ctx, ofShop)
		if err != nil {
			return false, err
		}
		var ready int32
		for _, slice := range found.Items {
			for _, endpoint := range slice.Endpoints {
				if *endpoint.Conditions.Ready {
					ready++
				}
			}
		}
		return ready == *deployment.Spec.Replicas, nil
	})
}

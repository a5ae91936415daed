package sandbox

import (
	"context"
	"errors"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/serin-rollouts/serin/sandbox/internal/controlplane"
	"github.com/serin-rollouts/serin/sandbox/internal/gateway"
	"github.com/serin-rollouts/serin/sandbox/internal/node"
	"github.com/serin-rollouts/serin/sandbox/internal/programs"
	"github.com/serin-rollouts/serin/sandbox/internal/resourcemetrics"
	"github.com/serin-rollouts/serin/sandbox/internal/routers"
	"github.com/serin-rollouts/serin/sandbox/internal/traffic"
	"github.com/serin-rollouts/serin/sandbox/internal/tunnel"
)

func (c *Cluster) start(ctx context.Context, paths programs.Paths) error {
	plane := controlplane.New(c.dir, paths)
	c.onStop(plane.Stop)
	c.Kubeconfig = plane.Kubeconfig()
	config, err := plane.StartAPI(c.tunnelSocket())
	if err != nil {
		return err
	}
	config.QPS = -1 // one client speaks for every pod
	routes, routesErr := dynamic.NewForConfig(config)
	config.UserAgent = "kubelet"
	client, clientErr := kubernetes.NewForConfig(config)
	if err := errors.Join(routesErr, clientErr); err != nil {
		return err
	}
	if err := awaitAPI(ctx, plane, client); err != nil {
		return err
	}
	if err := installRouters(ctx, plane, client, routes); err != nil {
		return err
	}
	if err := c.startNode(ctx, plane, client, routes); err != nil {
		return err
	}
	// The controllers come last: one that finds an API missing at its start looks again only after 30 s.
	if err := startMetrics(ctx, plane, client); err != nil {
		return err
	}
	if err := plane.StartControllers(); err != nil {
		return err
	}
	return plane.Await(ctx, "the default ServiceAccount", func(ctx context.Context) error {
		_, err := client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

func (c *Cluster) tunnelSocket() string { return filepath.Join(c.dir, "tunnel") }

func awaitAPI(ctx context.Context, plane *controlplane.ControlPlane, client *kubernetes.Clientset) error {
	return plane.Await(ctx, "the API server", func(ctx context.Context) error {
		if err := client.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error(); err != nil {
			return err
		}
		_, err := client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
		return err
	})
}

// startNode starts everything that is simulated, and the two ways into it.
func (c *Cluster) startNode(ctx context.Context, plane *controlplane.ControlPlane, client kubernetes.Interface,
	routes dynamic.Interface) error {
	certificate, err := plane.Certificate()
	if err != nil {
		return err
	}
	if err := node.Register(ctx, client); err != nil {
		return err
	}
	running, end := context.WithCancel(context.Background())
	factory := informers.NewSharedInformerFactory(client, 0)
	kubelet, kubeletErr := node.NewKubelet(running, client, factory, c.log)
	scheduler, schedulerErr := node.NewScheduler(client, factory, c.log)
	var controllers sync.WaitGroup
	c.onStop(func() error {
		end()
		factory.Shutdown()
		kubelet.Wait()
		controllers.Wait()
		return nil
	})
	if err := errors.Join(kubeletErr, schedulerErr); err != nil {
		return err
	}
	router := gateway.New(routes, factory.Core().V1().Services().Lister(), c.log)
	proxy := &traffic.Proxy{Gateway: router, Slices: factory.Discovery().V1().EndpointSlices().Lister(), Pods: kubelet.Listener}
	proxy.Routers, proxy.PodObjects = routers.New(routes, proxy.HasEndpoints), factory.Core().V1().Pods().Lister()
	factory.Start(running.Done())
	if err := factory.WaitForCacheSyncWithContext(ctx).AsError(); err != nil {
		return err
	}
	controllers.Go(func() { scheduler.Run(running) })
	controllers.Go(func() { router.Run(running) })
	controllers.Go(func() { proxy.Routers.Run(running) })

	address, err := c.serve("tcp", "127.0.0.1:0", proxy)
	if err != nil {
		return err
	}
	c.Proxy, c.Services, c.pods = "http://"+address.String(), proxy, kubelet.Listener
	_, err = c.serve("unix", c.tunnelSocket(), &tunnel.Tunnel{
		Certificate: certificate,
		Pods:        kubelet.Listener,
		Secure: map[string]http.Handler{
			node.KubeletAddress:     kubelet.API(),
			resourcemetrics.Address: resourcemetrics.API(kubelet.Usage),
		},
	})
	return err
}

func (c *Cluster) serve(network, address string, handler http.Handler) (net.Addr, error) {
	listener, err := net.Listen(network, address)
	if err != nil {
		return nil, err
	}
	server := &http.Server{Handler: handler, ErrorLog: c.log}
	c.onStop(server.Close)
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			c.log.Printf("serve on %s: %v", listener.Addr(), err)
		}
	}()
	return listener.Addr(), nil
}

func installRouters(ctx context.Context, plane *controlplane.ControlPlane, client kubernetes.Interface, routes dynamic.Interface) error {
	if err := errors.Join(gateway.InstallCRDs(ctx, client), routers.Install(ctx, client)); err != nil {
		return err
	}
	return plane.Await(ctx, "the routers' APIs", func(ctx context.Context) (err error) {
		for _, resource := range slices.Concat(gateway.Resources, routers.Resources) {
			_, listErr := routes.Resource(resource).List(ctx, metav1.ListOptions{})
			err = errors.Join(err, listErr)
		}
		return err
	})
}

func startMetrics(ctx context.Context, plane *controlplane.ControlPlane, client *kubernetes.Clientset) error {
	if err := resourcemetrics.Register(ctx, client); err != nil {
		return err
	}
	groupVersion := metricsv1beta1.SchemeGroupVersion
	return plane.Await(ctx, "the metrics API", func(ctx context.Context) error {
		if err := client.RESTClient().Get().AbsPath("/apis", groupVersion.String(), "pods").MaxRetries(0).Do(ctx).Error(); err != nil {
			return err
		}
		// Discovery learns of an aggregated API a little after it answers.
		return discovery.ServerSupportsVersion(client.Discovery(), groupVersion)
	})
}

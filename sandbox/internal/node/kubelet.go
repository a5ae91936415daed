package node

import (
	"context"
	"log"
	"net/http"
	"net/netip"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/serin-rollouts/serin/sandbox/internal/shop"
)

// Kubelet runs the pods that are bound to the node, and keeps their statuses up to date.
type Kubelet struct {
	client  kubernetes.Interface
	log     *log.Logger
	workers sync.WaitGroup

	mu     sync.RWMutex
	byName map[cache.ObjectName]*pod
	byIP   map[netip.Addr]*pod
	lastIP netip.Addr // addresses are never reused, so a stale endpoint cannot reach another pod
}

// NewKubelet must be called before the informers are started. Its pods run until ctx ends.
func NewKubelet(ctx context.Context, client kubernetes.Interface, factory informers.SharedInformerFactory,
	log *log.Logger) (*Kubelet, error) {
	k := &Kubelet{
		client: client,
		log:    log,
		byName: map[cache.ObjectName]*pod{},
		byIP:   map[netip.Addr]*pod{},
		lastIP: netip.MustParseAddr("10.244.0.1"),
	}
	_, err := factory.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { k.observe(ctx, object.(*corev1.Pod)) },
		UpdateFunc: func(_, object any) { k.observe(ctx, object.(*corev1.Pod)) },
		DeleteFunc: k.forget,
	})
	return k, err
}

// Wait returns once every pod has stopped. The informers must have been shut down.
func (k *Kubelet) Wait() { k.workers.Wait() }

// Listener returns what answers at a pod's address, or nil where a connection would be refused.
func (k *Kubelet) Listener(address netip.AddrPort) http.Handler {
	k.mu.RLock()
	p := k.byIP[address.Addr()]
	k.mu.RUnlock()
	if p == nil || address.Port() != shop.Port {
		return nil
	}
	return p.listener()
}

func (k *Kubelet) find(namespace, name string) *pod {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.byName[cache.NewObjectName(namespace, name)]
}

func (k *Kubelet) observe(ctx context.Context, object *corev1.Pod) {
	known := k.find(object.Namespace, object.Name)
	if known != nil && known.uid == object.UID {
		known.update(object)
		return
	}
	k.forget(object) // after a relist, a replaced pod arrives as an update
	if object.Spec.NodeName != nodeName {
		return
	}
	object = k.withEnvFrom(ctx, object)
	k.mu.Lock()
	defer k.mu.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	k.lastIP = k.lastIP.Next()
	p := newPod(object, k.lastIP, cancel)
	k.byName[cache.MetaObjectToName(object)], k.byIP[p.ip] = p, p
	k.workers.Go(func() { k.run(ctx, p) })
}

func (k *Kubelet) forget(object any) {
	name, err := cache.DeletionHandlingObjectToName(object)
	if err != nil {
		k.log.Printf("forget a pod: %v", err)
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if p := k.byName[name]; p != nil {
		p.cancel()
		delete(k.byName, name)
		delete(k.byIP, p.ip)
	}
}

// run sleeps until the pod's object changes or one of its containers is due to, so a settled pod costs nothing.
func (k *Kubelet) run(ctx context.Context, p *pod) {
	for {
		progress := p.advance(time.Now())
		var due <-chan time.Time
		if err := ignoreStale(k.report(ctx, progress)); err != nil && ctx.Err() == nil {
			k.log.Printf("report on pod %s: %v", cache.MetaObjectToName(progress.object), err)
			due = time.After(retryDelay)
		} else if !progress.next.IsZero() {
			due = time.After(time.Until(progress.next))
		}
		select {
		case <-ctx.Done():
			return
		case <-p.changed:
		case <-due:
		}
	}
}

func (k *Kubelet) report(ctx context.Context, progress progress) error {
	object := progress.object
	for _, w := range progress.warnings {
		w.record(ctx, k.client, "kubelet", object)
	}
	pods := k.client.CoreV1().Pods(object.Namespace)
	if !equality.Semantic.DeepEqual(object.Status, progress.status) {
		object = object.DeepCopy()
		object.Status = progress.status
		if _, err := pods.UpdateStatus(ctx, object, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	if object.DeletionTimestamp == nil || !finished(object) {
		return nil
	}
	return pods.Delete(ctx, object.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)),
		Preconditions:      metav1.NewUIDPreconditions(string(object.UID)),
	})
}

// withEnvFrom returns the pod with the variables of its envFrom ConfigMaps, as they are when it starts.
func (k *Kubelet) withEnvFrom(ctx context.Context, object *corev1.Pod) *corev1.Pod {
	object = object.DeepCopy()
	for i := range object.Spec.Containers {
		container := &object.Spec.Containers[i]
		var env []corev1.EnvVar
		for _, source := range container.EnvFrom {
			values, err := k.valuesOf(ctx, object.Namespace, source)
			if err != nil { // a real kubelet would wait, and the pod would be just as useless
				env = append(env, corev1.EnvVar{Name: "CRASH", Value: "1"})
			}
			for name, value := range values {
				env = append(env, corev1.EnvVar{Name: name, Value: value})
			}
		}
		container.Env = append(env, container.Env...)
	}
	return object
}

func (k *Kubelet) valuesOf(ctx context.Context, namespace string, source corev1.EnvFromSource) (map[string]string, error) {
	if source.ConfigMapRef != nil {
		config, err := k.client.CoreV1().ConfigMaps(namespace).Get(ctx, source.ConfigMapRef.Name, metav1.GetOptions{})
		return config.Data, err
	}
	secret, err := k.client.CoreV1().Secrets(namespace).Get(ctx, source.SecretRef.Name, metav1.GetOptions{})
	values := map[string]string{}
	for name, value := range secret.Data {
		values[name] = string(value)
	}
	return values, err
}

// Package watcher starts a rollout for each template that is held in an opted-in Deployment. It keeps no state but what is on the
// Deployment, so any number may run, and one that was down catches up. Its names are exported for Serin's own programs.
package watcher

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
	"go.uber.org/zap"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	informers "k8s.io/client-go/informers/apps/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/serin-rollouts/serin/internal/gitops"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/protocol"
)

const (
	// resync only reads the cache again. It is how a policy that has been installed or removed is noticed.
	resync = 15 * time.Second
	// parallel is how many Deployments are looked at at once.
	parallel    = 4
	callTimeout = time.Minute
)

// Watcher has the settings. Set them, and call Run.
type Watcher struct {
	Client   *kube.Client
	Temporal client.Client
	// Cluster is as in workflow IDs, and Connection is what each request carries.
	Cluster, TaskQueue string
	Connection         protocol.Connection
	// Namespaces each get a watch. If it is empty there is one for all, and Serves says which of them count.
	Namespaces []string
	Serves     func(namespace string) bool
	Logger     *zap.Logger

	queue    workqueue.TypedRateLimitingInterface[cache.ObjectName]
	stores   []cache.Store
	policies policies
	attempts attempts
}

// Run returns when ctx ends, or at once if it may not list Deployments.
func (w *Watcher) Run(ctx context.Context) error {
	retries := workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](time.Second/10, resync)
	w.queue = workqueue.NewTypedRateLimitingQueue(retries)
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer w.queue.ShutDown()
	defer cancel()
	namespaces := w.Namespaces
	if len(namespaces) == 0 {
		namespaces = []string{metav1.NamespaceAll}
	}
	for _, namespace := range namespaces {
		informer, err := w.watch(ctx, namespace)
		if err != nil {
			return err
		}
		running.Go(func() { informer.RunWithContext(ctx) })
	}
	w.Logger.Info("Watching Deployments", zap.String("label", gitops.Label+"="+gitops.Auto))
	for range parallel {
		running.Go(func() {
			for w.next(ctx) {
			}
		})
	}
	<-ctx.Done()
	return nil
}

func (w *Watcher) watch(ctx context.Context, namespace string) (cache.SharedIndexInformer, error) {
	some, err := w.Client.AppsV1().Deployments(namespace).List(ctx, metav1.ListOptions{LabelSelector: gitops.Label, Limit: 1})
	if apierrors.IsForbidden(err) && namespace == metav1.NamespaceAll {
		return nil, fmt.Errorf("--watch needs a ClusterRole, or else --namespaces: %w", err)
	}
	if err != nil {
		return nil, fmt.Errorf("--watch cannot list Deployments: %w", err)
	}
	if len(some.Items) == 0 { // else the first of them has the policy looked for
		w.reportPolicy(ctx, namespace)
	}
	informer := informers.NewFilteredDeploymentInformer(w.Client, namespace, resync, nil, func(options *metav1.ListOptions) {
		options.LabelSelector = gitops.Label
	})
	enqueue := func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil && (w.Serves == nil || w.Serves(name.Namespace)) {
			w.queue.Add(name)
		}
	}
	_, err = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: enqueue, UpdateFunc: func(_, object any) { enqueue(object) }, DeleteFunc: enqueue,
	})
	w.stores = append(w.stores, informer.GetStore())
	return informer, err
}

// next reports false once the watcher is stopping.
func (w *Watcher) next(ctx context.Context) bool {
	name, stopping := w.queue.Get()
	if stopping {
		return false
	}
	defer w.queue.Done(name)
	callCtx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := w.reconcile(callCtx, name)
	if err == nil {
		w.queue.Forget(name)
		return true
	}
	if !apierrors.IsConflict(err) && ctx.Err() == nil {
		w.Logger.Warn("Could not act on a Deployment, and will try again", zap.Stringer("deployment", name), zap.Error(err))
	}
	w.queue.AddRateLimited(name)
	return true
}

// get is nil for one that is gone. One that has lost its label is no longer in a cache.
func (w *Watcher) get(ctx context.Context, name cache.ObjectName) (*appsv1.Deployment, error) {
	for _, store := range w.stores {
		if cached, has, _ := store.GetByKey(name.String()); has { // a store has no errors
			return cached.(*appsv1.Deployment), nil
		}
	}
	return kube.GetIfThere(ctx, w.Client.AppsV1().Deployments(name.Namespace), name.Name)
}

package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// linger keeps a watch open from one activity to the next.
const linger = 3 * time.Second

type cacheKey struct{ resource, namespace, name, labels string }

// informerPool gives all activities that watch the same objects one informer, and so one watch on the API server.
type informerPool struct {
	mu      sync.Mutex
	running map[cacheKey]*informer
}

type informer struct {
	store  cache.Store
	synced func() bool
	stop   context.CancelFunc

	mu      sync.Mutex
	readers map[*WatchSet]struct{}
	// err is that of the latest list or watch call. client-go would only log it and retry.
	err error
}

// WatchSet is the watches of one activity in a namespace.
type WatchSet struct {
	// Changed receives when any watched object has changed.
	Changed   chan struct{}
	client    *Client
	namespace string
	informers map[cacheKey]*informer
}

// Cache is the latest state of some objects, which must not be modified.
type Cache[T metav1.Object] struct{ store cache.Store }

// Current reports whether every cache has synced. It fails while a watch is broken, since its cache may then be stale.
func (s *WatchSet) Current() (bool, error) {
	current := true
	for key, shared := range s.informers {
		shared.mu.Lock()
		err := shared.err
		shared.mu.Unlock()
		if err != nil {
			return false, fmt.Errorf("watch %s: %w", key.resource, err)
		}
		current = current && shared.synced()
	}
	return current, nil
}

// Wake makes Changed receive. It never blocks.
func (s *WatchSet) Wake() {
	select {
	case s.Changed <- struct{}{}:
	default:
	}
}

// Close ends the watches that no other WatchSet uses.
func (s *WatchSet) Close() {
	for key, shared := range s.informers {
		shared.mu.Lock()
		delete(shared.readers, s)
		shared.mu.Unlock()
		time.AfterFunc(linger, func() { s.client.informers.stopIfUnused(key, shared) })
	}
}

// All returns the objects in order of name.
func (c Cache[T]) All() []T {
	var objects []T
	for _, stored := range c.store.List() {
		objects = append(objects, stored.(T))
	}
	slices.SortFunc(objects, func(a, b T) int { return strings.Compare(a.GetName(), b.GetName()) })
	return objects
}

// One returns the object of a cache that watches one name, or nil.
func (c Cache[T]) One() (none T) {
	if all := c.All(); len(all) > 0 {
		return all[0]
	}
	return none
}

// watchable is a typed client or a dynamic one. The typed ones ask for protobuf, with which a watch keeps up with far more pods.
type watchable[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

type object interface {
	metav1.Object
	runtime.Object
}

// addWatch joins the informer for the key, and starts it if there is none.
func addWatch[T object, List runtime.Object](s *WatchSet, api watchable[List], kind T, key cacheKey) Cache[T] {
	key.namespace = cmp.Or(key.namespace, s.namespace)
	pool := &s.client.informers
	pool.mu.Lock()
	defer pool.mu.Unlock()
	if pool.running[key] == nil {
		pool.running[key] = startInformer(api, kind, key)
	}
	shared := pool.running[key]
	shared.mu.Lock()
	defer shared.mu.Unlock()
	shared.readers[s], s.informers[key] = struct{}{}, shared
	return Cache[T]{shared.store}
}

func (k cacheKey) withSelectors(options metav1.ListOptions) metav1.ListOptions {
	options.LabelSelector = k.labels
	if k.name != "" {
		options.FieldSelector = "metadata.name=" + k.name
	}
	return options
}

func (p *informerPool) stopIfUnused(key cacheKey, shared *informer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	shared.mu.Lock()
	defer shared.mu.Unlock()
	if len(shared.readers) == 0 && p.running[key] == shared {
		shared.stop()
		delete(p.running, key)
	}
}

func startInformer[List runtime.Object](api watchable[List], kind runtime.Object, key cacheKey) *informer {
	ctx, stop := context.WithCancel(context.Background())
	shared := &informer{stop: stop, readers: map[*WatchSet]struct{}{}}
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			list, err := api.List(ctx, key.withSelectors(options))
			shared.setError(err)
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			stream, err := api.Watch(ctx, key.withSelectors(options))
			shared.setError(err)
			return stream, err
		},
	}
	store, controller := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: noWatchList{source},
		ObjectType:    kind,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { shared.notify() },
			UpdateFunc: func(_, _ any) { shared.notify() },
			DeleteFunc: func(any) { shared.notify() },
		},
	})
	shared.store, shared.synced = store, controller.HasSynced
	go controller.RunWithContext(ctx)
	go func() {
		select {
		case <-controller.HasSyncedChecker().Done():
			shared.notify()
		case <-ctx.Done():
		}
	}()
	return shared
}

// noWatchList turns off streaming lists, which cost an extra call where etcd does not support them.
type noWatchList struct{ *cache.ListWatch }

func (noWatchList) IsWatchListSemanticsUnSupported() bool { return true }

func (i *informer) setError(err error) {
	i.mu.Lock()
	i.err = err
	i.mu.Unlock()
	i.notify()
}

func (i *informer) notify() {
	i.mu.Lock()
	defer i.mu.Unlock()
	for watches := range i.readers {
		watches.Wake()
	}
}

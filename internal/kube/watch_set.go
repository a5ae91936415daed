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

// sharedCache is one watch on the server, however many activities read it.
type sharedCache struct {
	store  cache.Store
	synced func() bool
	stop   context.CancelFunc

	mu      sync.Mutex
	readers map[*WatchSet]struct{}
	err     error
}

// WatchSet is what one activity follows in a namespace.
type WatchSet struct {
	// Changed receives when anything in the watches has changed.
	Changed   chan struct{}
	client    *Client
	namespace string
	feeds     map[cacheKey]*sharedCache
}

// Cache is the latest state of some objects, which must not be modified.
type Cache[T metav1.Object] struct{ shared *sharedCache }

// NewWatchSet follows nothing yet. It must be closed.
func (c *Client) NewWatchSet(namespace string) *WatchSet {
	return &WatchSet{Changed: make(chan struct{}, 1), client: c, namespace: namespace, feeds: map[cacheKey]*sharedCache{}}
}

// Current reports whether every feed has been filled. It fails while one of them is cut off, and so may be stale.
func (s *WatchSet) Current() (bool, error) {
	current := true
	for key, feed := range s.feeds {
		feed.mu.Lock()
		err := feed.err
		feed.mu.Unlock()
		if err != nil {
			return false, fmt.Errorf("watch %s: %w", key.resource, err)
		}
		current = current && feed.synced()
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

// Close ends the watches that no other watches needs.
func (s *WatchSet) Close() {
	for key, feed := range s.feeds {
		feed.mu.Lock()
		delete(feed.readers, s)
		feed.mu.Unlock()
		time.AfterFunc(linger, func() { s.client.dropIfUnread(key, feed) })
	}
}

// All returns the objects in order of name.
func (f Cache[T]) All() []T {
	var objects []T
	for _, stored := range f.shared.store.List() {
		objects = append(objects, stored.(T))
	}
	slices.SortFunc(objects, func(a, b T) int { return strings.Compare(a.GetName(), b.GetName()) })
	return objects
}

// One returns the object of a feed that follows a name, or nil.
func (f Cache[T]) One() (none T) {
	if all := f.All(); len(all) > 0 {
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

func follow[T object, List runtime.Object](s *WatchSet, api watchable[List], kind T, key cacheKey) Cache[T] {
	key.namespace = cmp.Or(key.namespace, s.namespace)
	return Cache[T]{s.share(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			key.narrow(&options)
			return api.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			key.narrow(&options)
			return api.Watch(ctx, options)
		},
	}, kind, key)}
}

func (k cacheKey) narrow(options *metav1.ListOptions) {
	options.LabelSelector = k.labels
	if k.name != "" {
		options.FieldSelector = "metadata.name=" + k.name
	}
}

func (s *WatchSet) share(source *cache.ListWatch, kind runtime.Object, key cacheKey) *sharedCache {
	s.client.cachesMu.Lock()
	defer s.client.cachesMu.Unlock()
	feed := s.client.feeds[key]
	if feed == nil {
		feed = startCache(source, kind)
		s.client.feeds[key] = feed
	}
	feed.mu.Lock()
	defer feed.mu.Unlock()
	feed.readers[s], s.feeds[key] = struct{}{}, feed
	return feed
}

func (c *Client) dropIfUnread(key cacheKey, feed *sharedCache) {
	c.cachesMu.Lock()
	defer c.cachesMu.Unlock()
	feed.mu.Lock()
	defer feed.mu.Unlock()
	if len(feed.readers) == 0 && c.feeds[key] == feed {
		feed.stop()
		delete(c.feeds, key)
	}
}

func startCache(source *cache.ListWatch, kind runtime.Object) *sharedCache {
	ctx, stop := context.WithCancel(context.Background())
	feed := &sharedCache{stop: stop, readers: map[*WatchSet]struct{}{}}
	store, controller := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: listsFirst{feed.reporting(source)},
		ObjectType:    kind,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { feed.notify() },
			UpdateFunc: func(_, _ any) { feed.notify() },
			DeleteFunc: func(any) { feed.notify() },
		},
	})
	feed.store, feed.synced = store, controller.HasSynced
	go controller.RunWithContext(ctx)
	go func() {
		select {
		case <-controller.HasSyncedChecker().Done():
			feed.notify()
		case <-ctx.Done():
		}
	}()
	return feed
}

// listsFirst does not try to get the list as a stream, which costs a third call where etcd cannot do that.
type listsFirst struct{ *cache.ListWatch }

func (listsFirst) IsWatchListSemanticsUnSupported() bool { return true }

// reporting tells readers of errors that the informer would only log and retry.
func (f *sharedCache) reporting(source *cache.ListWatch) *cache.ListWatch {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			list, err := source.ListWithContext(ctx, options)
			f.setError(err)
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			stream, err := source.WatchWithContext(ctx, options)
			f.setError(err)
			return stream, err
		},
	}
}

func (f *sharedCache) setError(err error) {
	f.mu.Lock()
	f.err = err
	f.mu.Unlock()
	f.notify()
}

func (f *sharedCache) notify() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for watches := range f.readers {
		watches.Wake()
	}
}

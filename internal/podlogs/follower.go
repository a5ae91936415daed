package podlogs

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	openTimeout = 5 * time.Second
	// catchUpTime lets a stream that was just opened deliver the lines since its cursor.
	catchUpTime = 100 * time.Millisecond
)

var errNotOpen = errors.New("the kubelet has not answered")

// Follower keeps a stream open for each container that it is asked about. It must be closed.
type Follower struct {
	Open   Open
	Filter Filter
	// Redact hides the values that are known to be secret.
	Redact func(string) string

	mu      sync.Mutex
	streams map[container]*stream
	closed  bool
}

type container struct{ pod, name string }

// Poll returns a batch for each cursor. It starts to follow a new container from its cursor, and stops following those with none.
func (f *Follower) Poll(ctx context.Context, cursors []Cursor) []Batch {
	streams, started := f.follow(ctx, cursors)
	if len(started) > 0 {
		awaitOpen(ctx, started)
	}
	now, batches := time.Now(), make([]Batch, len(streams))
	for i, s := range streams {
		select {
		case <-s.opened:
			batches[i] = s.drain(now)
		default:
			batches[i] = Batch{Cursor: cursors[i], Err: errNotOpen}
		}
	}
	return batches
}

func (f *Follower) follow(ctx context.Context, cursors []Cursor) (streams, started []*stream) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return nil, nil
	}
	wanted := map[container]*stream{}
	for _, cursor := range cursors {
		key := container{cursor.Pod, cursor.Container}
		s := f.streams[key]
		if s == nil {
			following, stop := context.WithCancel(context.WithoutCancel(ctx)) // it outlives this poll
			s = &stream{stop: stop, opened: make(chan struct{}), counter: newCounter(f.Filter, f.Redact), cursor: cursor}
			started = append(started, s)
			go s.follow(following, f.Open)
		}
		delete(f.streams, key)
		wanted[key], streams = s, append(streams, s)
	}
	f.stopAll()
	f.streams = wanted
	return streams, started
}

func awaitOpen(ctx context.Context, streams []*stream) {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	for _, s := range streams {
		select {
		case <-s.opened:
		case <-ctx.Done():
		}
	}
	select {
	case <-time.After(catchUpTime):
	case <-ctx.Done():
	}
}

func (f *Follower) stopAll() {
	for _, s := range f.streams {
		s.stop()
	}
}

// Close ends the streams.
func (f *Follower) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	f.stopAll()
}

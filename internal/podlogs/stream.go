package podlogs

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// longestLine is how much of a line is read.
	longestLine = 8 << 10
	// One request gives so many bytes at most. A log that uses them up sooner than in sampleEvery is only sampled.
	bytesAtOnce = 1 << 20
	sampleEvery = 4 * time.Second
	// reopenAfter is the pause when a stream fails, or ends with its container.
	reopenAfter = time.Second
	// A trace's lines come together, so after so long with none it is whole.
	entryEndsAfter = 100 * time.Millisecond
)

// Open requests a container's log.
type Open func(ctx context.Context, pod string, options *corev1.PodLogOptions) (io.ReadCloser, error)

// Cursor is how far a container's log has been counted. It is stored, so that the next activity neither repeats nor skips a line.
type Cursor struct {
	Pod       string `json:"pod"`
	Container string `json:"container"`
	// Stamp is the latest line's, on the node's clock. If it is zero, only new lines count.
	Stamp time.Time `json:"stamp,omitzero"`
	// Polled is when that was, on the worker's clock.
	Polled time.Time `json:"polled"`
}

// Batch is what a container has logged since its last cursor.
type Batch struct {
	Printed
	Cursor Cursor
	// Seconds is how much of that time the lines stand for.
	Seconds float64
	// Sampled is set if the container logs faster than Serin reads.
	Sampled bool
	Err     error
}

// A stream follows one container.
type stream struct {
	stop context.CancelFunc
	// opened is closed once the first request has been answered.
	opened chan struct{}

	mu      sync.Mutex
	counter *counter
	cursor  Cursor
	// first is the stamp of the batch's first line, and arrived is when its latest line came.
	first, arrived time.Time
	sampled        bool
	err            error
}

func (s *stream) follow(ctx context.Context, open Open) {
	opened := sync.OnceFunc(func() { close(s.opened) })
	for ctx.Err() == nil {
		began := time.Now()
		usedUp, err := s.readOnce(ctx, open, opened)
		pause := reopenAfter
		if usedUp {
			pause = sampleEvery - time.Since(began)
		}
		s.mu.Lock()
		if s.err, s.sampled = err, usedUp && pause > 0; s.sampled {
			s.counter.flush()
		}
		s.mu.Unlock()
		opened()
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// readOnce fails only if the log cannot be opened. A stream that breaks is opened again, and loses nothing.
func (s *stream) readOnce(ctx context.Context, open Open, opened func()) (usedUp bool, _ error) {
	s.mu.Lock()
	pod, counted := s.cursor.Pod, s.cursor.Stamp
	options := &corev1.PodLogOptions{Container: s.cursor.Container, Follow: true, Timestamps: true, LimitBytes: new(int64(bytesAtOnce))}
	if counted.IsZero() || s.sampled {
		options.TailLines = new(int64(0))
	} else {
		options.SinceTime = &metav1.Time{Time: counted}
	}
	s.mu.Unlock()
	body, err := open(ctx, pod, options)
	if err != nil {
		return false, err
	}
	defer func() { _ = body.Close() }() // it is only read
	s.mu.Lock()
	s.err = nil
	s.mu.Unlock()
	opened()
	keepsUp := time.AfterFunc(sampleEvery, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.sampled = false
	})
	defer keepsUp.Stop()
	limited := &io.LimitedReader{R: body, N: bytesAtOnce}
	_ = readLines(limited, func(stamp time.Time, line string) {
		if stamp.After(counted) { // sinceTime is in whole seconds
			s.take(stamp, line)
		}
	})
	return limited.N == 0, nil
}

func (s *stream) take(stamp time.Time, line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.first.IsZero() {
		s.first = stamp
	}
	if stamp.After(s.cursor.Stamp) { // stdout and stderr may be a little out of order
		s.cursor.Stamp = stamp
	}
	s.arrived = time.Now()
	s.counter.read(line)
}

// readLines leaves out a last line that was cut short.
func readLines(log io.Reader, take func(stamp time.Time, line string)) error {
	reader := bufio.NewReaderSize(log, longestLine)
	for isRest := false; ; {
		data, err := reader.ReadSlice('\n')
		tooLong := errors.Is(err, bufio.ErrBufferFull)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil && !tooLong:
			return err
		case !isRest:
			stampText, line, _ := strings.Cut(string(data), " ")
			if stamp, err := time.Parse(time.RFC3339Nano, stampText); err == nil {
				take(stamp, line)
			}
		}
		isRest = tooLong
	}
}

func (s *stream) drain(now time.Time) Batch {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now.Sub(s.arrived) > entryEndsAfter {
		s.counter.flush()
	}
	batch := Batch{Printed: s.counter.Printed, Sampled: s.sampled, Err: s.err}
	switch {
	case s.sampled && !s.first.IsZero():
		batch.Seconds = s.cursor.Stamp.Sub(s.first).Seconds()
	case !s.sampled && s.err == nil:
		batch.Seconds = max(now.Sub(s.cursor.Polled).Seconds(), 0)
	}
	if s.err == nil { // else the lines of this time are still to come
		s.cursor.Polled = now
	}
	batch.Cursor, s.counter.Printed, s.first = s.cursor, Printed{}, time.Time{}
	return batch
}

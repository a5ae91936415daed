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
	// maxLine is how much of a line is read.
	maxLine = 32 << 10
	// One request reads at most bytesAtOnce. If a log fills that in less than sampleEvery, only samples of it are read.
	bytesAtOnce = 1 << 20
	sampleEvery = 4 * time.Second
	// reopenAfter is the pause when a stream fails, or ends with its container.
	reopenAfter = time.Second
	// A trace's lines come together, so it is complete once none has come for this long.
	entryEndsAfter = 100 * time.Millisecond
)

// Open requests a container's log.
type Open func(ctx context.Context, pod string, options *corev1.PodLogOptions) (io.ReadCloser, error)

// Position is a position between two lines of a log.
type Position struct {
	// Timestamp is the latest timestamp of the lines before it, on the node's clock. If it is zero, only new lines count.
	Timestamp time.Time `json:"stamp,omitzero"`
	// Lines counts the lines since the first with that timestamp. A runtime may give many lines the same one, or write them out of order.
	Lines int `json:"lines,omitempty"`
}

// next returns the place after one more line.
func (p Position) next(stamp time.Time) Position {
	if p.Lines == 0 || stamp.After(p.Timestamp) {
		return Position{Timestamp: stamp, Lines: 1}
	}
	return Position{Timestamp: p.Timestamp, Lines: p.Lines + 1}
}

// Cursor is how far a container's log has been counted. It is stored, so that the next activity neither repeats nor skips a line.
type Cursor struct {
	Pod       string `json:"pod"`
	Container string `json:"container"`
	Position
	// Polled is when that was, on the worker's clock.
	Polled time.Time `json:"polled"`
}

// Batch is what a container has logged since its last cursor.
type Batch struct {
	Counts
	Cursor Cursor
	// Seconds is how much of the time since then the lines cover.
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
	// covered is how much of the log's time the batch's lines span, without the gaps between samples.
	covered time.Duration
	// arrived is when the latest line came.
	arrived time.Time
	// cutShort is set from a break in the log until it is open again. The rest of a trace may be still to come.
	cutShort bool
	sampled  bool
	err      error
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
		s.err, s.sampled = err, usedUp && pause > 0
		if s.sampled {
			s.counter.flush()
			s.counter.recent = nil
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
	pod, counted := s.cursor.Pod, s.cursor.Position
	options := &corev1.PodLogOptions{Container: s.cursor.Container, Follow: true, Timestamps: true, LimitBytes: new(int64(bytesAtOnce))}
	if counted.Timestamp.IsZero() || s.sampled {
		options.TailLines, counted = new(int64(0)), Position{}
	} else {
		options.SinceTime = &metav1.Time{Time: counted.Timestamp}
	}
	if s.cursor.Timestamp.IsZero() { // until a line comes, the worker's clock must say where the next request begins
		s.cursor.Timestamp = s.cursor.Polled
	}
	s.mu.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	timeout := time.AfterFunc(openTimeout, cancel)
	body, err := open(ctx, pod, options)
	if !timeout.Stop() && err != nil {
		return false, errNotOpen
	} else if err != nil {
		return false, err
	}
	defer func() { _ = body.Close() }() // it is only read
	s.mu.Lock()
	s.err, s.cutShort, s.arrived = nil, false, time.Now()
	s.mu.Unlock()
	opened()
	keepsUp := time.AfterFunc(sampleEvery, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.sampled = false
	})
	defer keepsUp.Stop()
	limited := &io.LimitedReader{R: body, N: bytesAtOnce}
	var passed Position
	isNew, isFirst := false, true
	err = readLines(limited, func(stamp time.Time, line string) {
		// The lines before the cursor come again, since sinceTime is in whole seconds.
		passed = passed.next(stamp)
		isNew = isNew || stamp.After(counted.Timestamp) || passed.Timestamp.Equal(counted.Timestamp) && passed.Lines > counted.Lines
		if isNew {
			s.take(stamp, line, isFirst && options.TailLines != nil)
			isFirst = false
		}
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cutShort = err != nil || limited.N == 0
	return limited.N == 0, nil
}

func (s *stream) take(stamp time.Time, line string, afterGap bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.cursor.Position
	if afterGap || before.Lines == 0 {
		before = Position{Timestamp: stamp}
	}
	s.cursor.Position, s.arrived = before.next(stamp), time.Now()
	s.covered += s.cursor.Timestamp.Sub(before.Timestamp)
	s.counter.read(line, before)
}

// readLines leaves out a last line that was cut short.
func readLines(log io.Reader, take func(stamp time.Time, line string)) error {
	reader := bufio.NewReaderSize(log, maxLine)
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
	if !s.cutShort && now.Sub(s.arrived) > entryEndsAfter {
		s.counter.flush()
	}
	batch := Batch{Counts: s.counter.Counts, Sampled: s.sampled, Err: s.err}
	switch {
	case s.sampled:
		batch.Seconds = s.covered.Seconds()
	case s.err == nil:
		batch.Seconds = max(now.Sub(s.cursor.Polled).Seconds(), 0)
	}
	if s.err == nil { // else the lines of this time are still to come
		s.cursor.Polled = now
	}
	batch.Cursor, s.counter.Counts, s.covered = s.cursor, Counts{}, 0
	if open := s.counter.open; open != nil { // it is not counted yet, so another Follower must read it again
		batch.Cursor.Position = open.after
	}
	return batch
}

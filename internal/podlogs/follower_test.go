package podlogs

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const pollEvery = 250 * time.Millisecond

// A kubelet serves one container's log.
type kubelet struct {
	mu    sync.Mutex
	lines []stamped
	// grown is closed when a line is added, and broken when the connections are cut.
	grown, broken chan struct{}
	// refusal, if set, answers requests.
	refusal    func(context.Context) error
	sent, open int
}

type stamped struct {
	at   time.Time
	text string
}

func newKubelet() *kubelet { return &kubelet{grown: make(chan struct{}), broken: make(chan struct{})} }

func (k *kubelet) locked(do func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	do()
}

// write gives all its lines one stamp, as CRI-O does. A text with no end of line goes on in the next.
func (k *kubelet) write(at time.Time, text string) {
	k.locked(func() {
		for line := range strings.Lines(text) {
			k.lines = append(k.lines, stamped{at, line})
		}
		close(k.grown)
		k.grown = make(chan struct{})
	})
}

func (k *kubelet) print(text string) { k.write(time.Now(), text+"\n") }

func (k *kubelet) cut(refusal func(context.Context) error) {
	synctest.Wait()
	k.locked(func() {
		close(k.broken)
		k.broken, k.refusal = make(chan struct{}), refusal
	})
	synctest.Wait()
}

func (k *kubelet) Open(ctx context.Context, _ string, options *corev1.PodLogOptions) (io.ReadCloser, error) {
	k.mu.Lock()
	refusal, broken, next := k.refusal, k.broken, 0
	if options.TailLines != nil {
		next = max(len(k.lines)-int(*options.TailLines), 0)
	}
	k.mu.Unlock()
	if refusal != nil {
		return nil, refusal(ctx)
	}
	reader, writer := io.Pipe()
	k.locked(func() { k.open++ })
	go func() {
		err := k.send(ctx, writer, options, next, broken)
		k.locked(func() { k.open-- })
		writer.CloseWithError(err)
	}()
	return reader, nil
}

func (k *kubelet) send(ctx context.Context, to io.Writer, options *corev1.PodLogOptions, next int, broken chan struct{}) error {
	for left, isRest := int(*options.LimitBytes), false; left > 0; {
		k.mu.Lock()
		lines, grown := k.lines[next:], k.grown
		k.mu.Unlock()
		switch {
		case len(lines) == 0 && !options.Follow:
			return nil
		case len(lines) == 0:
			select {
			case <-grown:
				continue
			case <-broken:
				return io.ErrUnexpectedEOF
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		next++
		text := lines[0].text
		if options.SinceTime != nil && lines[0].at.Before(options.SinceTime.Truncate(time.Second)) {
			continue
		}
		if !isRest {
			text = lines[0].at.UTC().Format("2006-01-02T15:04:05.000000000Z ") + text
		}
		n, err := io.WriteString(to, text[:min(len(text), left)])
		if err != nil {
			return err
		}
		left, isRest = left-n, !strings.HasSuffix(text, "\n")
		k.locked(func() { k.sent += n })
	}
	return nil
}

// A watcher polls as the logs check does, and adds up the batches.
type watcher struct {
	*kubelet
	t                *testing.T
	follower         *Follower
	last             Batch
	requests, traces int64
	seconds          float64
}

func watch(t *testing.T, name string, test func(t *testing.T, w *watcher)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			w := &watcher{kubelet: newKubelet(), t: t}
			w.print(served) // before the rollout, so it never counts
			time.Sleep(300 * time.Millisecond)
			w.follower = &Follower{Open: w.Open, Redact: unchanged}
			w.last.Cursor = Cursor{Pod: "shop-1", Container: "shop", Polled: time.Now()}
			defer func() { w.follower.Close() }()
			test(t, w)
		})
	})
}

func (w *watcher) poll() Batch {
	synctest.Wait()
	ctx, cancel := context.WithCancel(w.t.Context())
	defer cancel()
	w.last = w.follower.Poll(ctx, []Cursor{w.last.Cursor})[0]
	w.requests, w.seconds = w.requests+w.last.Requests.Requests, w.seconds+w.last.Seconds
	for _, kind := range w.last.Kinds {
		if kind.Text == "KeyError: <*>" {
			w.traces += kind.Count
		}
	}
	return w.last
}

func (w *watcher) pollFor(duration time.Duration) {
	for range duration / pollEvery {
		time.Sleep(pollEvery)
		w.poll()
	}
}

// handOver starts a new Follower from the stored cursor, as the next activity does.
func (w *watcher) handOver() {
	w.follower.Close()
	synctest.Wait()
	stored, err := json.Marshal(w.last.Cursor)
	require.NoError(w.t, err)
	w.follower, w.last = &Follower{Open: w.Open, Redact: unchanged}, Batch{}
	require.NoError(w.t, json.Unmarshal(stored, &w.last.Cursor))
}

func TestNoLineIsRepeatedOrLost(t *testing.T) {
	for name, interrupt := range map[string]func(*watcher){
		"a broken stream": func(w *watcher) { w.cut(nil) },
		"a new Follower":  (*watcher).handOver,
	} {
		watch(t, name+" before the first line", func(t *testing.T, w *watcher) {
			w.poll()
			interrupt(w)
			w.print(served)
			w.pollFor(2 * time.Second)
			assert.Equal(t, int64(1), w.requests)
		})
		watch(t, name+" among lines with the same stamp or an earlier one", func(t *testing.T, w *watcher) {
			w.poll()
			at := time.Now()
			w.write(at, served+"\n"+served+"\n")
			w.write(at.Add(-time.Millisecond), served+"\n")
			w.poll()
			interrupt(w)
			w.write(at.Add(-time.Millisecond), served+"\n")
			w.write(at, served+"\n")
			w.pollFor(2 * time.Second)
			assert.Equal(t, int64(5), w.requests)
		})
		lines := strings.SplitAfter(served+"\n"+pythonFrames+served+"\nKeyError: 7\n"+served+"\n", "\n")
		for i := range lines {
			watch(t, name+" within a trace", func(t *testing.T, w *watcher) {
				w.poll()
				w.write(time.Now(), strings.Join(lines[:i], ""))
				w.poll()
				interrupt(w)
				w.write(time.Now(), strings.Join(lines[i:], ""))
				w.pollFor(2 * time.Second)
				assert.Equal(t, [2]int64{3, 1}, [2]int64{w.requests, w.traces})
			})
		}
	}
	watch(t, "limitBytes cuts a line of a steady log", func(t *testing.T, w *watcher) {
		w.poll()
		for range 120 {
			w.print(strings.Repeat(served+"\n", 199) + served)
			w.pollFor(pollEvery)
			require.False(t, w.last.Sampled)
		}
		assert.Greater(t, w.sent, 2*bytesAtOnce)
		assert.Equal(t, int64(120*200), w.requests)
		assert.InDelta(t, 30, w.seconds, 0.2)
	})
	watch(t, "a new pod is read from when it became ready", func(t *testing.T, w *watcher) {
		w.last.Cursor.Timestamp = time.Now()
		w.print(served)
		time.Sleep(5 * time.Second)
		assert.Equal(t, int64(1), w.poll().Requests.Requests)
	})
}

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestAFloodIsSampledAtABoundedCost(t *testing.T) {
	const seconds, tick, bytesInTick = 10, 10 * time.Millisecond, 500_000 // 50 MB a second
	long := served + strings.Repeat(" ", 9999-len(served)) + "\n"
	for name, flood := range map[string]struct {
		text      string
		perSecond float64
	}{
		"50 MB a second":   {strings.Repeat(long, bytesInTick/len(long)), 5000},
		"one endless line": {strings.Repeat("x", bytesInTick), 0},
	} {
		watch(t, name, func(t *testing.T, w *watcher) {
			w.poll()
			before := liveBytes()
			w.seconds = 0
			for i := range seconds * time.Second / tick {
				time.Sleep(tick)
				w.write(time.Now(), flood.text)
				if began := time.Now(); (i+1)%(5*time.Second/tick) == 0 {
					require.True(t, w.poll().Sampled)
					require.Zero(t, time.Since(began), "the poll waited")
					require.Less(t, liveBytes()-before, int64(5<<20), "with the kubelet's own list of lines")
				}
			}
			assert.LessOrEqual(t, w.sent, 3*bytesAtOnce)
			assert.InDelta(t, flood.perSecond*w.seconds, w.requests, flood.perSecond*seconds/300, "the gaps are not among the seconds")

			w.print("")
			w.pollFor(2 * sampleEvery)
			w.print(served)
			assert.Equal(t, int64(1), w.poll().Requests.Requests)
			assert.False(t, w.last.Sampled, "the flood is over")
		})
	}
}

func TestALogThatCannotBeOpenedGivesAnErrorAndThenAllItsLines(t *testing.T) {
	forbidden := errors.New("forbidden")
	for want, refusal := range map[error]func(context.Context) error{
		forbidden:  func(context.Context) error { return forbidden },
		errNotOpen: func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	} {
		for when, begin := range map[string]time.Duration{"at once": 0, "later": time.Second} {
			watch(t, want.Error()+" "+when, func(t *testing.T, w *watcher) {
				began := time.Now()
				w.pollFor(begin)
				w.cut(refusal)
				w.print(served)
				w.pollFor(7 * time.Second)
				assert.ErrorIs(t, w.last.Err, want)
				assert.Zero(t, w.last.Seconds)

				w.cut(nil)
				w.pollFor(7 * time.Second)
				assert.NoError(t, w.last.Err)
				assert.Equal(t, int64(1), w.requests)
				assert.InDelta(t, time.Since(began).Seconds(), w.seconds, 0.01)
			})
		}
	}
}

// A goroutine that is left would also fail the bubble.
func TestStreamsEnd(t *testing.T) {
	for name, end := range map[string]func(*watcher){
		"when the Follower is closed":   func(w *watcher) { w.follower.Close(); w.follower.Poll(w.t.Context(), []Cursor{w.last.Cursor}) },
		"when the pod is not asked for": func(w *watcher) { w.follower.Poll(w.t.Context(), nil) },
	} {
		watch(t, name, func(t *testing.T, w *watcher) {
			w.pollFor(time.Second)
			w.locked(func() { require.Equal(t, 1, w.open) })
			end(w)
			time.Sleep(time.Minute)
			w.locked(func() { assert.Zero(t, w.open) })
		})
	}
}

func TestASurveyTellsWhatAPodPrintedAtItsStartFromWhatItPrintsLately(t *testing.T) {
	k, ready := newKubelet(), time.Date(2026, 3, 4, 10, 0, 0, 0, time.UTC)
	pod := &corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{
		{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(ready)},
	}}}
	k.write(ready, "ERROR the cache is cold\n")
	k.write(ready.Add(time.Hour), strings.Repeat(served+"\n", surveyedLines)+"ERROR no cart\n")
	survey, err := SurveyOf(t.Context(), k.Open, pod, "shop", Filter{}, unchanged)
	require.NoError(t, err)
	assert.True(t, survey.StartIsKnown)
	assert.Equal(t, count("ERROR the cache is cold").Kinds, survey.AtStart.Kinds)
	assert.Equal(t, count("ERROR no cart").Kinds, survey.Latest.Kinds)
	assert.Equal(t, int64(surveyedLines-1), survey.Latest.Requests.Requests)

	k.locked(func() { k.lines = k.lines[1:] }) // the file has rotated
	survey, err = SurveyOf(t.Context(), k.Open, pod, "shop", Filter{}, unchanged)
	require.NoError(t, err)
	assert.False(t, survey.StartIsKnown)
}

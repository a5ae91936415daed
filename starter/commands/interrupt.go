package commands

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

// interruptible ends a context at Ctrl-C or SIGTERM.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
}

// interrupts queues Ctrl-C and SIGTERM, for a command that stops its workflow at the first and stops waiting at the second.
type interrupts chan os.Signal

func catchInterrupts() interrupts {
	caught := make(interrupts, 2)
	signal.Notify(caught, os.Interrupt, syscall.SIGTERM)
	signal.Ignore(syscall.SIGPIPE) // output that nobody reads any more must not end the command before its verdict
	return caught
}

func (i interrupts) release() { signal.Stop(i) }

// untilNext ends a context at the next interrupt. Calling stop ends it too, and says whether an interrupt came.
func (i interrupts) untilNext(ctx context.Context) (_ context.Context, stop func() (interrupted bool)) {
	ctx, cancel := context.WithCancel(ctx)
	came := make(chan bool, 1)
	go func() {
		defer cancel()
		select {
		case <-i:
			came <- true
		case <-ctx.Done():
			came <- false
		}
	}()
	return ctx, func() bool {
		cancel()
		return <-came
	}
}

// timeoutValue is the value of --timeout.
type timeoutValue time.Duration

func (t *timeoutValue) String() string {
	return cmp.Or(strings.TrimPrefix(time.Duration(*t).String(), "0s"), "0")
}

func (t *timeoutValue) Type() string { return "duration" }

func (t *timeoutValue) Set(text string) error {
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 {
		return errors.New("give a number and its unit, such as 30m, or 0 for no limit")
	}
	*t = timeoutValue(duration)
	return nil
}

func defineTimeout(command *cobra.Command, timeout *time.Duration) {
	command.Flags().Var((*timeoutValue)(timeout), "timeout", "Stop waiting after this long, and exit 7; the rollout goes on")
}

func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, timeout)
}

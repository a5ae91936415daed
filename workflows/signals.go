package workflows

import (
	"cmp"
	"fmt"

	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/words"
)

const longestName = 100

// A control is something that a person can do to a running rollout.
type control struct {
	name, description string
	// objection says why it cannot apply now, or nothing.
	objection func() string
	apply     func(ctx workflow.Context, by string)
}

// accept offers each control as a signal, which needs no worker, and as an update, which answers. The caller selects the signals.
func accept(
	ctx workflow.Context, target string, controls []control, logEvent func(workflow.Context, string, ...any),
) (workflow.Selector, error) {
	signals := workflow.NewSelector(ctx)
	for _, c := range controls {
		if err := acceptUpdate(ctx, target, c); err != nil {
			return nil, err
		}
		channel := workflow.GetSignalChannelWithOptions(ctx, c.name, workflow.SignalChannelOptions{Description: c.description})
		signals.AddReceive(channel, func(channel workflow.ReceiveChannel, _ bool) {
			var payload converter.RawValue
			channel.Receive(ctx, &payload)
			if objection := c.objection(); objection != "" {
				logEvent(ctx, "Ignored the %s signal: %s", c.name, objection)
				return
			}
			c.apply(ctx, sender(controlIn(payload)))
		})
	}
	return signals, nil
}

func acceptUpdate(ctx workflow.Context, target string, c control) error {
	check := func(protocol.Control) error {
		if objection := c.objection(); objection != "" {
			return temporal.NewApplicationError(fmt.Sprintf("cannot %s %s: %s", c.name, target, objection), protocol.Rejected)
		}
		return nil
	}
	return workflow.SetUpdateHandlerWithOptions(ctx, c.name, func(ctx workflow.Context, input protocol.Control) error {
		if err := check(input); err != nil { // another control may have come in the same moment
			return err
		}
		c.apply(ctx, sender(input))
		return nil
	}, workflow.UpdateHandlerOptions{Validator: check, Description: c.description})
}

// controlIn ignores a payload that it cannot read, so that an abort works whatever was typed with it.
func controlIn(payload converter.RawValue) protocol.Control {
	var input protocol.Control
	if payload.Payload() == nil {
		return input
	}
	if err := converter.GetDefaultDataConverter().FromPayload(payload.Payload(), &input); err != nil {
		return protocol.Control{}
	}
	return input
}

func sender(input protocol.Control) string {
	return cmp.Or(words.Line(input.By, longestName), "someone in Temporal")
}

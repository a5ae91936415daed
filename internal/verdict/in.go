package verdict

import (
	"errors"
)

// In returns the verdict that an error wraps, or nil.
func In(err error) *Verdict {
	found, _ := errors.AsType[*Verdict](err)
	return found
}

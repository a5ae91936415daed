package home

import (
	"errors"
	"fmt"
	"os"

	"go.temporal.io/sdk/converter"

	"github.com/serin-rollouts/serin/internal/seal"
)

func (h Home) dataKey() string { return h.path("data.key") }

// createDataKey keeps one that is there, since histories are sealed with it. Only the holder of the claim may call it.
func (h Home) createDataKey() error {
	if _, err := os.Stat(h.dataKey()); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return writeWhole(h.dataKey(), []byte(seal.NewKey()+"\n"))
}

// Codec seals with the home's own key. There is none while a server of a release without sealing runs, which could not unseal.
func (h Home) Codec() (seal.Codec, error) {
	text, err := os.ReadFile(h.dataKey())
	if errors.Is(err, os.ErrNotExist) {
		return seal.Codec{AllowClear: true}, nil
	}
	keys, parseErr := seal.ParseKeys(string(text))
	if err = errors.Join(err, parseErr); err != nil {
		return seal.Codec{}, fmt.Errorf("read %s: %w", h.dataKey(), err)
	}
	return seal.Codec{Keys: keys}, nil
}

// Converter is the one for the home's server and its commands.
func (h Home) Converter() (converter.DataConverter, error) {
	codec, err := h.Codec()
	return codec.Converter(), err
}

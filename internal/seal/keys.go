// Package seal encrypts, in what Temporal stores, the values that may be passwords. The rest stays readable in Temporal's UI.
package seal

import (
	"bytes"
	"compress/flate"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
)

const (
	// KeyVariable has the keys of shared workers and their commands.
	KeyVariable = "SERIN_DATA_KEY"
	keyBytes    = 32

	// A sealed value is this prefix, and in base64 the AES-GCM of one byte for the packing and the value's JSON. It is a stored format.
	prefix                   = "serin-sealed:"
	uncompressed, compressed = 0, 1
	// Longer values are compressed, or base64 would take a large ConfigMap past Temporal's limit.
	maxUncompressed = 1 << 10
)

// Keys are the data keys. The first one seals, and all of them unseal.
type Keys []cipher.AEAD

// NewKey returns a random key, in the form that `openssl rand -base64 32` prints.
func NewKey() string {
	key := make([]byte, keyBytes)
	_, _ = rand.Read(key) // it never fails
	return base64.StdEncoding.EncodeToString(key)
}

// ParseKeys reads keys that are separated by commas or white space. Its errors never quote a key.
func ParseKeys(text string) (keys Keys, _ error) {
	for i, encoded := range strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		key, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil || len(key) != keyBytes {
			return nil, fmt.Errorf("key %d is not %d bytes in base64: make one with `openssl rand -base64 %[2]d`", i+1, keyBytes)
		}
		block, err := aes.NewCipher(key)
		if err != nil {
			return nil, err
		}
		sealer, err := cipher.NewGCMWithRandomNonce(block)
		if err != nil {
			return nil, err
		}
		keys = append(keys, sealer)
	}
	return keys, nil
}

// seal takes and returns a JSON string.
func (k Keys) seal(value string) (string, error) {
	packed := bytes.NewBuffer([]byte{uncompressed})
	if len(value) <= maxUncompressed {
		packed.WriteString(value)
	} else {
		packed.Bytes()[0] = compressed
		packer, _ := flate.NewWriter(packed, flate.BestSpeed) // the level is valid
		_, err := io.WriteString(packer, value)
		if errors.Join(err, packer.Close()) != nil {
			return "", errors.New("compress a value")
		}
	}
	return `"` + prefix + base64.RawURLEncoding.EncodeToString(k[0].Seal(nil, nil, packed.Bytes(), nil)) + `"`, nil
}

// unseal leaves a value as it is that was stored in clear: before sealing came, or by a starter that has no key.
func (k Keys) unseal(value string) (string, error) {
	encoded, isSealed := strings.CutPrefix(strings.Trim(value, `"`), prefix)
	if !isSealed {
		return value, nil
	}
	sealed, _ := base64.RawURLEncoding.DecodeString(encoded) // a damaged value fails below, since no key opens it
	for _, key := range k {
		switch packed, err := key.Open(nil, nil, sealed, nil); {
		case err != nil:
		case packed[0] == uncompressed:
			return string(packed[1:]), nil
		default:
			unpacked, err := io.ReadAll(flate.NewReader(bytes.NewReader(packed[1:])))
			return string(unpacked), err
		}
	}
	return "", errors.New("a value is sealed with a key that this process lacks: give commands and workers the same " + KeyVariable)
}

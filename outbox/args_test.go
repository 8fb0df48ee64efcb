package outbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stripe/stripe-go/v85"

	"github.com/holdfast/holdfast/internal/testkit"
)

func storing[T any](args T) error {
	_, err := encodeArgs(args)
	return err
}

func TestArgumentsThatComeBackWholeAreTaken(t *testing.T) {
	type inner struct{ N int }
	type args struct {
		inner
		At     time.Time
		Big    *big.Int
		IP     net.IP
		Addr   netip.Addr
		Raw    json.RawMessage
		NoRaw  json.RawMessage
		Empty  []string `json:",omitempty"`
		Bytes  []byte
		ByTime map[time.Time]int
		Unset  string `json:"-"`
		cache  int    `json:"-"` // the tag says that it need not be stored
	}
	for name, err := range map[string]error{
		"usual types": storing(args{
			inner: inner{1}, At: time.Now(), Big: new(big.Int).Lsh(big.NewInt(3), 99), IP: net.IP{192, 0, 2, 1}, Addr: netip.IPv6Loopback(),
			Raw: json.RawMessage(`{ "b": 12345678901234567890, "a": "<" }`), Empty: []string{}, Bytes: []byte{0xff}, ByTime: map[time.Time]int{time.Now(): 1}, cache: 1,
		}),
		"zero":            storing(args{}),
		"nil":             storing[*args](nil),
		"a large integer": storing(uint64(1<<64 - 1)),
		"any": storing(map[string]any{
			"int": 5, "large": int64(1 << 53), "float": float32(0.1), "time": time.Now(), "nil": nil, "list": []int{1}, "struct": &inner{2},
			"number": json.Number("1.50"), "raw": json.RawMessage(`{"b":1.0,"a":2}`), "nested": []any{map[string]any{"n": 1}}, "no list": []int(nil),
		}),
		"Stripe's params": storing(&stripe.PaymentIntentCreateParams{Amount: new(int64(1<<60 + 1)), Metadata: map[string]string{"a": "b"}}),
	} {
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestArgumentsThatWouldChangeAreRefused(t *testing.T) {
	type a struct{ Name string }
	type b struct{ Name string }
	type hidden struct{ n int }
	type stamped struct {
		time.Time // its MarshalJSON is promoted, and drops the rest
		Text      string
	}
	connected := &stripe.PaymentIntentCreateParams{Amount: new(int64(5))}
	connected.SetStripeAccount("acct_1")
	for want, err := range map[string]error{
		"too many digits":            storing(map[string]any{"id": int64(1<<53 + 1)}),
		"args.Params.StripeAccount ": storing(connected),
		"args[0].Params.StripeAcc":   storing([]any{connected}),
		"args[1] would":              storing([]string{"", "\xff"}),
		"args[…] would":              storing(map[string]int{"\xff": 1}),
		"args[…].n would":            storing(map[string]any{"a": hidden{1}}),
		"args.s would":               storing[any](errors.New("lost")),
		"args.Text would":            storing(stamped{time.Now(), "lost"}),
		"args.a.Name would": storing(struct {
			a
			b
		}{a{"one"}, b{"two"}}),
		"args.At would": storing(struct {
			At time.Time `json:"-"`
		}{time.Now()}),
		`field "S" does not fit`: storing(struct{ S fmt.Stringer }{time.Second}),
	} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
}

// migrated reads its field under the old name too.
type migrated struct{ Cents int }

func (m *migrated) UnmarshalJSON(text []byte) error {
	var both struct{ Amount, Cents int }
	err := json.Unmarshal(text, &both)
	m.Cents = both.Cents + 100*both.Amount
	return err
}

func decoding[T any](text string) error {
	_, err := decodeArgs[T](text)
	return err
}

func TestStoredArgumentsMustFitTheirType(t *testing.T) {
	type charge struct{ Cents int }
	for _, c := range []struct {
		err  error
		want string
	}{
		{decoding[charge](`{"Amount":5}`), `field "Amount" has no place`},
		{decoding[map[string][]*charge](`{"a":[{"Cents":1},{"Amount":5}]}`), `field "Amount" has no place`},
		{decoding[migrated](`{"Sum":5}`), `field "Sum" has no place`},
		{decoding[charge](`{"Cents":"secret"}`), `its field "Cents" does not fit a int`},
		{decoding[any](`[9007199254740993]`), "too many digits"},
		{decoding[migrated](`{"Amount":5}`), "<nil>"},
		{decoding[charge](`{"cents":5,"Note":""}`), "<nil>"},
		{decoding[charge](`{}`), "<nil>"},
	} {
		if !strings.Contains(fmt.Sprint(c.err), c.want) {
			t.Errorf("got %v, want %q in it", c.err, c.want)
		}
	}
}

func TestARenamedFieldSetsTheMessageAside(t *testing.T) {
	t.Parallel()
	type before struct{ Amount int }
	open := newSQLite(t)
	id := enqueue(t, register(t, open(quick()), Kind[before]{Send: func(context.Context, before) error { return nil }}), before{5})
	renamed, sent := collect[struct{ Cents int }]()
	q := register(t, open(quick()), renamed)
	if aside := settle(t, q); len(aside) != 1 || aside[0].Reason != Failed || !strings.Contains(aside[0].Detail, `"Amount"`) || len(sent) > 0 {
		t.Errorf("sent %d, and set aside %+v", len(sent), aside)
	}
	must(t, q.box.Shutdown(t.Context()))

	mended, got := collect[migrated]()
	next := register(t, open(quick()), mended)
	must(t, next.Resend(t.Context(), id))
	wantFate(t, next, "")
	testkit.Equal(t, "sent", <-got, migrated{500})
}

package outbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
	"github.com/holdfast/holdfast/transport/fallback"
)

// A sender is a way in which a user might write Send.
type sender func(s *sdks, ctx context.Context, name string) error

var (
	text, pay sender = (*sdks).text, (*sdks).pay

	textWithoutContext sender = func(s *sdks, _ context.Context, to string) error { return s.text(context.Background(), to) }
	payWithoutContext  sender = func(s *sdks, _ context.Context, order string) error { return s.pay(context.Background(), order) }
	payWithOwnKey      sender = func(s *sdks, ctx context.Context, order string) error { return s.payWithKey(ctx, order, &order) }
	payWithRandomKey   sender = func(s *sdks, ctx context.Context, order string) error {
		return s.payWithKey(ctx, order, new(rand.Text()))
	}
	ignoreError sender = func(s *sdks, ctx context.Context, to string) error {
		_ = s.text(ctx, to)
		return nil
	}
	lookUp sender = func(s *sdks, ctx context.Context, to string) error {
		_, err := s.wasTexted(ctx, to, time.Time{})
		return err
	}
	panicOnError sender = func(s *sdks, ctx context.Context, to string) error {
		if err := s.text(ctx, to); err != nil {
			panic("a nil response")
		}
		return nil
	}
	manyLookUps sender = func(s *sdks, ctx context.Context, to string) (err error) {
		for range reportLength {
			err = errors.Join(err, lookUp(s, ctx, to))
		}
		return err
	}
	textInDo sender = func(s *sdks, ctx context.Context, to string) error {
		_, err := policy.Do(ctx, s.stripe.Guard(), func(context.Context) (any, error) { return nil, s.text(context.Background(), to) })
		return err
	}
)

func both(first, second sender) sender {
	return func(s *sdks, ctx context.Context, name string) error {
		if err := first(s, ctx, name); err != nil {
			return err
		}
		return second(s, ctx, name)
	}
}

func returns(err error) sender { return func(*sdks, context.Context, string) error { return err } }

func (send sender) kind(s *sdks, ask bool) Kind[string] {
	kind := Kind[string]{Attempts: 2, Send: func(ctx context.Context, name string) error { return send(s, ctx, name) }}
	if ask {
		kind.Ask = s.wasTexted
	}
	return kind
}

func findsNothing(context.Context, string, time.Time) (bool, error) { return false, nil }

func forgetsKeys(cfg *transport.Config) {
	once(cfg)
	if cfg.Rules.KeyLifetime != nil {
		cfg.Rules.KeyLifetime = func(*http.Request) time.Duration { return time.Second }
	}
}

func TestTheReportDecides(t *testing.T) {
	t.Parallel()
	ok, throttled, down := fault{}, fault{status: 429}, fault{status: 503}
	times := func(n int, f fault) []fault { return slices.Repeat([]fault{f}, n) }
	for name, c := range map[string]struct {
		send              sender
		ask, askOfText    bool // askOfText is an Ask that finds no text, whatever has been paid
		atLeastOnce       bool
		attempts          int
		script            []fault
		tweak             func(*transport.Config)
		option            transport.Option
		want              Reason
		requests, effects int
	}{
		"done":                              {send: text, requests: 1, effects: 1},
		"throttles use no attempt":          {send: text, script: times(4, throttled), requests: 5, effects: 1},
		"nor does a dead credential":        {send: text, script: times(4, fault{status: 401}), requests: 5, effects: 1},
		"refused":                           {send: text, script: []fault{{status: 400}}, want: Refused, requests: 1},
		"declined":                          {send: pay, script: []fault{{status: 402}}, want: Refused, requests: 1},
		"in doubt":                          {send: text, script: []fault{lostAnswer}, want: InDoubt, requests: 1, effects: 1},
		"the vendor has it":                 {send: text, ask: true, script: []fault{lostAnswer}, requests: 1, effects: 1},
		"the vendor lacks it":               {send: text, ask: true, script: []fault{down}, requests: 2, effects: 1},
		"the vendor never gets it":          {send: text, ask: true, script: times(9, down), want: Failed, requests: 2},
		"keyed, past any attempts":          {send: pay, script: times(4, lostAnswer), requests: 5, effects: 1},
		"keyed, but forgotten":              {send: pay, tweak: forgetsKeys, script: []fault{lostAnswer}, want: InDoubt, requests: 1, effects: 1},
		"a refusal after doubt":             {send: pay, script: []fault{lostAnswer, {status: 400}}, want: InDoubt, requests: 2, effects: 1},
		"its own key":                       {send: payWithOwnKey, script: []fault{lostAnswer}, requests: 2, effects: 1},
		"its own random key":                {send: payWithRandomKey, script: []fault{lostAnswer}, want: InDoubt, requests: 1, effects: 1},
		"a random key that did nothing":     {send: payWithRandomKey, script: []fault{throttled}, requests: 2, effects: 1},
		"two payments":                      {send: both(pay, pay), script: []fault{ok, {status: 502, acts: true}}, requests: 4, effects: 2},
		"a payment, then a text":            {send: both(pay, text), script: []fault{ok, throttled}, requests: 4, effects: 2},
		"a text, then a payment":            {send: both(text, pay), script: []fault{ok, throttled}, want: Unfinished, requests: 2, effects: 1},
		"a text, then too much to report":   {send: func(s *sdks, ctx context.Context, to string) error { return textThenReads(ctx, s, to) }, want: Unfinished, requests: 1, effects: 1},
		"no context, done":                  {send: textWithoutContext, requests: 1, effects: 1},
		"no context, lost answer":           {send: textWithoutContext, script: []fault{lostAnswer}, want: InDoubt, requests: 1, effects: 1},
		"no context, throttled":             {send: textWithoutContext, script: []fault{throttled}, want: InDoubt, requests: 1},
		"no context, asked":                 {send: textWithoutContext, ask: true, script: []fault{down}, requests: 2, effects: 1},
		"no context, so no stable key":      {send: payWithoutContext, script: []fault{lostAnswer}, want: InDoubt, requests: 1, effects: 1},
		"context only for a read":           {send: both(lookUp, textWithoutContext), script: []fault{lostAnswer}, want: InDoubt, requests: 1, effects: 1},
		"context only for the first write":  {send: both(pay, textWithoutContext), script: []fault{ok, lostAnswer}, want: Unfinished, requests: 2, effects: 2},
		"inside Do":                         {send: textInDo, script: []fault{lostAnswer}, want: InDoubt, requests: 1, effects: 1},
		"an ignored error":                  {send: ignoreError, script: []fault{throttled}, want: InDoubt, requests: 1},
		"a fallback that feigns success":    {send: text, option: fallback.Fixed(200, nil, "{}"), script: []fault{throttled}, want: InDoubt, requests: 1},
		"and does so after a real one":      {send: both(pay, text), option: fallback.Fixed(200, nil, "{}"), script: []fault{ok, throttled}, want: Unfinished, requests: 2, effects: 1},
		"a refusal after doubt, asked":      {send: pay, ask: true, script: []fault{{status: 502}, {status: 400}, {status: 400}}, attempts: 9, want: InDoubt, requests: 3},
		"Ask cannot revive a key":           {send: both(pay, text), askOfText: true, tweak: forgetsKeys, script: []fault{lostAnswer}, attempts: 9, want: InDoubt, requests: 1, effects: 1},
		"nor that of a known charge":        {send: both(pay, text), askOfText: true, tweak: forgetsKeys, script: []fault{ok, down}, attempts: 9, want: Unfinished, requests: 2, effects: 1},
		"nor allow another key":             {send: both(payWithRandomKey, text), askOfText: true, script: []fault{lostAnswer}, attempts: 9, want: InDoubt, requests: 1, effects: 1},
		"a payment, then a text, asked":     {send: both(pay, text), askOfText: true, script: []fault{ok, down}, requests: 4, effects: 2},
		"at least once":                     {send: text, atLeastOnce: true, script: []fault{lostAnswer, down, down, lostAnswer}, requests: 5, effects: 3},
		"at least once, with no context":    {send: textWithoutContext, atLeastOnce: true, script: times(4, down), requests: 5, effects: 1},
		"at least once, with an old key":    {send: pay, atLeastOnce: true, tweak: forgetsKeys, script: []fault{lostAnswer}, requests: 2, effects: 1},
		"at least once, but refused":        {send: text, atLeastOnce: true, script: []fault{{status: 400}}, want: Refused, requests: 1},
		"at least once, a refusal ignored":  {send: ignoreError, atLeastOnce: true, script: times(9, fault{status: 400}), want: InDoubt, requests: 1},
		"at least once, but it panics":      {send: func(*sdks, context.Context, string) error { panic("oops") }, atLeastOnce: true, want: InDoubt},
		"an error of its own":               {send: returns(errors.New("oops")), want: InDoubt},
		"Reject":                            {send: returns(Reject(errors.New("too long"))), want: Refused},
		"Reject after a write":              {send: both(text, returns(Reject(errors.New("oops")))), want: Unfinished, requests: 1, effects: 1},
		"NotYet after a write":              {send: both(text, returns(NotYet(errors.New("oops")))), want: Unfinished, requests: 1, effects: 1},
		"a panic after a throttle":          {send: panicOnError, script: []fault{throttled}, want: InDoubt, requests: 1},
		"an ignored error, then many reads": {send: both(ignoreError, manyLookUps), script: []fault{throttled}, want: InDoubt, requests: 1},
		"a text, then many reads":           {send: both(text, manyLookUps), requests: 1, effects: 1},
		"Ask finds only the text":           {send: both(text, pay), ask: true, script: []fault{ok, throttled}, want: Unfinished, requests: 2, effects: 1},
		"Ask finds only the payment":        {send: both(pay, text), ask: true, script: []fault{ok, {status: 400}}, want: Unfinished, requests: 2, effects: 1},
		"and does so once its key is old":   {send: both(pay, text), ask: true, tweak: forgetsKeys, script: []fault{ok, throttled}, want: Unfinished, requests: 2, effects: 1},
		"and after a run in doubt":          {send: both(pay, text), ask: true, script: []fault{ok, {status: 429}, {status: 503}, {status: 400}}, want: Unfinished, requests: 4, effects: 1},
		"a panic":                           {send: func(*sdks, context.Context, string) error { panic("oops") }, want: InDoubt},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if c.tweak == nil {
				c.tweak = once
			}
			v := startVendor(t, c.script...)
			kind := c.send.kind(newSDKs(v.addr, c.tweak, c.option), c.ask)
			kind.AtLeastOnce, kind.Attempts = c.atLeastOnce, cmp.Or(c.attempts, kind.Attempts)
			if c.askOfText {
				kind.Ask = findsNothing
			}
			q := register(t, newSQLite(t)(quick()), kind)
			enqueue(t, q, "a")
			wantFate(t, q, c.want)
			v.want(t, c.requests, c.effects)
		})
	}
}

func textThenReads(ctx context.Context, s *sdks, to string) error {
	err := both(text, manyLookUps)(s, ctx, to)
	s.twilio.Guard().ForceOpen()
	return errors.Join(err, lookUp(s, ctx, to))
}

// A copy of the file, taken while the vendor holds a write, is what a crash leaves.
func TestCrashInMidSend(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		earlier, send               sender // earlier sends a message of the same kind before
		ask, askOfText, atLeastOnce bool
		tweak                       func(*transport.Config)
		want                        Reason
		requests, effects           int
	}{
		"a text":                       {send: text, want: InDoubt, requests: 1, effects: 1},
		"a text, asked":                {send: text, ask: true, requests: 1, effects: 1},
		"the first payment ever":       {send: pay, requests: 2, effects: 1},
		"a key that is forgotten":      {send: pay, tweak: forgetsKeys, want: InDoubt, requests: 1, effects: 1},
		"its own key":                  {send: payWithOwnKey, requests: 2, effects: 1},
		"its own random key":           {send: payWithRandomKey, want: InDoubt, requests: 1, effects: 1},
		"a text with no context":       {send: textWithoutContext, want: InDoubt, requests: 1, effects: 1},
		"a payment with no context":    {send: payWithoutContext, want: InDoubt, requests: 1, effects: 1},
		"a text, at least once":        {send: text, atLeastOnce: true, requests: 2, effects: 2},
		"Ask cannot revive a key":      {send: pay, askOfText: true, tweak: forgetsKeys, want: InDoubt, requests: 1, effects: 1},
		"a text from a kind that pays": {earlier: pay, send: text, want: InDoubt, requests: 2, effects: 2},
		"a kind that is seen to stray": {earlier: textWithoutContext, send: pay, want: InDoubt, requests: 2, effects: 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if c.tweak == nil {
				c.tweak = once
			}
			v, dir := startVendor(t), t.TempDir()
			path, left := filepath.Join(dir, "first.db"), filepath.Join(dir, "left.db")
			kind := sender(func(s *sdks, ctx context.Context, name string) error {
				if name == "earlier" {
					return c.earlier(s, ctx, name)
				}
				return c.send(s, ctx, name)
			}).kind(newSDKs(v.addr, c.tweak), c.ask)
			kind.AtLeastOnce, kind.Attempts = c.atLeastOnce, 9
			if c.askOfText {
				kind.Ask = findsNothing
			}
			q := register(t, sqliteAt(t, path)(quick()), kind)
			if c.earlier != nil {
				enqueue(t, q, "earlier")
				settle(t, q)
			}
			v.setWeather(func(*http.Request) fault {
				return fault{then: func() { execSQLite(t, path, "VACUUM INTO '"+left+"'") }}
			})
			enqueue(t, q, "a")
			settle(t, q)
			v.setWeather(nil)

			execSQLite(t, left, "UPDATE river_job SET state = 'available' WHERE state = 'running'") // as River does, minutes later
			wantFate(t, register(t, sqliteAt(t, left)(quick()), kind), c.want)
			v.want(t, c.requests, c.effects)
		})
	}
}

// Nothing is stored between the crashes of a message that ends its process each time.
func TestEachCrashUsesAnAttempt(t *testing.T) {
	t.Parallel()
	kind, got := collect[int]()
	kind.AtLeastOnce, kind.Attempts = true, 3
	q := register(t, newSQLite(t)(quick()), kind)
	enqueue(t, q, 1)
	must(t, q.box.db.exec(t.Context(), "UPDATE {jobs} SET attempt = 3"))
	wantFate(t, q, InDoubt)
	testkit.Equal(t, "runs", len(got), 0)
}

type unreadable int

func (*unreadable) UnmarshalJSON([]byte) error { panic("oops") }

func TestArgumentsThatPanicAreSetAside(t *testing.T) {
	t.Parallel()
	open := newSQLite(t)
	before, _ := collect[int]()
	enqueue(t, register(t, open(quick()), before), 1)
	after, _ := collect[unreadable]()
	after.Attempts = 2
	q := register(t, open(quick()), after)
	must(t, q.box.Start(t.Context()))
	await(t, "the end of its attempts", func() bool { return stats(t, q).SetAside == 1 })
}

func execSQLite(t *testing.T, path, statement string) {
	db, err := openSQLite(path)
	if err == nil {
		_, err = db.Exec(statement)
		err = errors.Join(err, db.Close())
	}
	if err != nil {
		t.Error(err)
	}
}

func TestItWaitsForTheCircuitAndForTheNamedTime(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		v := startVendor(t, fault{status: 429, retryAfter: "3600"})
		s := newSDKs(v.addr, func(cfg *transport.Config) { cfg.Retry.Hold, cfg.Retry.Attempts = 0, 1 })
		s.twilio.Guard().ForceOpen()
		q := register(t, open(quick()), text.kind(s, false))
		id := enqueue(t, q, "a")
		must(t, q.box.Start(t.Context()))
		testkit.Await(t, "more refusals than Attempts", func() bool { return s.twilio.Stats().Rejects > 3 })
		s.twilio.Guard().Release()
		testkit.Await(t, "a wait of an hour", func() bool {
			job, err := q.box.store.JobGet(t.Context(), id)
			must(t, err)
			return time.Until(job.ScheduledAt).Round(time.Minute) == time.Hour && job.Attempt == 0
		})
		v.want(t, 1, 0)
		if s := stats(t, q); s.Waiting != 1 || s.SetAside != 0 || !errors.Is(q.Drop(t.Context(), id), ErrNotAside) {
			t.Errorf("got %+v, want one message that waits and cannot be dropped", s)
		}
	})
}

func TestAskOutlastsAnOutageButNotItsOwnErrors(t *testing.T) {
	t.Parallel()
	v, reads := startVendor(t, lostAnswer, lostAnswer), 0
	v.setWeather(func(*http.Request) fault {
		if reads++; reads <= 4 {
			return fault{status: 503}
		}
		return fault{}
	})
	b, kind := newSQLite(t)(quick()), text.kind(newSDKs(v.addr, once), true)
	patient := register(t, b, kind)
	enqueue(t, patient, "a")
	wantFate(t, patient, "")

	kind.Name, kind.Ask = "unsure", func(context.Context, string, time.Time) (bool, error) { return false, errors.New("cannot tell") }
	unsure := register(t, b, kind)
	enqueue(t, unsure, "b")
	wantFate(t, unsure, InDoubt)
	v.want(t, 2, 2)
}

func TestNotYetUsesNoAttempt(t *testing.T) {
	t.Parallel()
	var runs atomic.Int64
	q := register(t, newSQLite(t)(quick()), Kind[int]{Attempts: 1, Send: func(context.Context, int) error {
		if runs.Add(1) < 4 {
			return NotYet(errors.New("the template is missing"))
		}
		return nil
	}})
	enqueue(t, q, 1)
	wantFate(t, q, "")
	testkit.Equal(t, "runs", runs.Load(), 4)
}

func TestExpiry(t *testing.T) {
	t.Parallel()
	for want, weather := range map[Reason]fault{Expired: {status: 429, retryAfter: "3600"}, InDoubt: lostAnswer} {
		v := startVendor(t)
		v.setWeather(func(*http.Request) fault { return weather })
		q := register(t, newSQLite(t)(quick()), pay.kind(newSDKs(v.addr, once), false))
		settle(t, q)
		id := enqueue(t, q, "a", Expires(time.Now().Add(2*time.Second)))
		wantFate(t, q, want)
		v.setWeather(nil)
		must(t, q.Resend(t.Context(), id))
		wantFate(t, q, "")
		_, effects := v.count()
		testkit.Equal(t, "payments", effects, 1)
	}
}

func TestAFunctionThatHangsLosesItsWorker(t *testing.T) {
	t.Parallel()
	cfg := quick()
	cfg.Timeout = 2 * time.Second
	cfg.Listener = func(Event) { <-t.Context().Done() }
	q := register(t, newSQLite(t)(cfg), Kind[bool]{
		Workers: 1,
		Send: func(_ context.Context, hang bool) error {
			if hang {
				<-t.Context().Done()
			}
			return nil
		},
		Ask: func(context.Context, bool, time.Time) (bool, error) { return false, nil },
	})
	enqueue(t, q, true)
	enqueue(t, q, false)
	if aside := settle(t, q); len(aside) != 1 || !aside[0].Args || aside[0].Reason != InDoubt {
		t.Errorf("set aside %+v", aside)
	}
}

func TestAskMustHaveHeardFromTheVendor(t *testing.T) {
	t.Parallel()
	emptyList := transport.WithFallback(func(req *http.Request, cause error) (*http.Response, error) {
		if req.Method != http.MethodGet {
			return nil, cause
		}
		return holdfasttest.Answer(200, `{"messages":[]}`).RoundTrip(req)
	})
	for name, c := range map[string]struct {
		status int
		option transport.Option
	}{"it drops the error": {503, nil}, "a fallback answers": {503, emptyList}, "it may not look": {403, nil}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v, reads := startVendor(t, lostAnswer), 0
			v.setWeather(func(req *http.Request) fault {
				reads++
				if req.Method == http.MethodGet && reads <= 3 {
					return fault{status: c.status}
				}
				return fault{}
			})
			s := newSDKs(v.addr, once, c.option)
			kind := text.kind(s, false)
			kind.Attempts = 9
			kind.Ask = func(ctx context.Context, to string, since time.Time) (bool, error) {
				took, _ := s.wasTexted(ctx, to, since)
				return took, nil
			}
			q := register(t, newSQLite(t)(quick()), kind)
			enqueue(t, q, "a")
			wantFate(t, q, "")
			v.want(t, 1, 1)
		})
	}
}

// twilio-go takes a redirect for success, and net/http follows one with a GET.
func TestARedirectConfirmsNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		cfg    transport.Config
		status int
		want   Reason
	}{
		"not followed":        {presets.Twilio(), http.StatusTemporaryRedirect, InDoubt},
		"followed with a GET": {presets.Default("hook"), http.StatusMovedPermanently, InDoubt},
		"followed whole":      {presets.Default("hook"), http.StatusTemporaryRedirect, ""},
		"to the result":       {presets.Default("hook"), http.StatusSeeOther, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tr, err := transport.New(c.cfg, transport.WithBase(holdfasttest.NewVendor(holdfasttest.Status(c.status, "Location", "/moved").Times(1))))
			must(t, err)
			q := register(t, newSQLite(t)(quick()), Kind[string]{Send: func(ctx context.Context, body string) error {
				resp, err := tr.ClientFor(ctx).Post("https://vendor.test/messages", "text/plain", strings.NewReader(body))
				if err != nil {
					return err
				}
				return resp.Body.Close()
			}})
			enqueue(t, q, "a")
			wantFate(t, q, c.want)
		})
	}
}

func TestWhatNeverLeftUsesNoAttempt(t *testing.T) {
	t.Parallel()
	for name, cause := range map[string]error{
		"a name that is gone":    &net.OpError{Op: "dial", Err: &net.DNSError{IsNotFound: true}},
		"an expired certificate": &tls.CertificateVerificationError{Err: x509.CertificateInvalidError{Reason: x509.Expired}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cfg, vendor := presets.Twilio(), holdfasttest.NewVendor(holdfasttest.Fail(cause).Times(3))
			once(&cfg)
			tr, err := transport.New(cfg, transport.WithBase(vendor))
			must(t, err)
			q := register(t, newSQLite(t)(quick()), text.kind(&sdks{twilio: tr}, false))
			enqueue(t, q, "a")
			wantFate(t, q, "")
			testkit.Equal(t, "effects", vendor.Effects(), 1)
		})
	}
}

func TestAResendForgetsNoEffect(t *testing.T) {
	t.Parallel()
	refused := fault{status: 400}
	for want, script := range map[Reason][]fault{Unfinished: {{}, refused}, InDoubt: {lostAnswer, refused}} {
		v := startVendor(t, script...)
		q := register(t, newSQLite(t)(quick()), both(pay, text).kind(newSDKs(v.addr, once), false))
		id := enqueue(t, q, "a")
		wantFate(t, q, want)
		for range 2 {
			v.setScript(refused)
			must(t, q.Resend(t.Context(), id))
			wantFate(t, q, want)
		}
		must(t, q.Resend(t.Context(), id))
		wantFate(t, q, "")
		v.want(t, 6, 2) // one charge and one text
	}
}

func TestAResendDoesNotOutlastItsKey(t *testing.T) {
	t.Parallel()
	v, cfg := startVendor(t, fault{}, fault{status: 400}), quick()
	var lifetime atomic.Int64
	lifetime.Store(int64(time.Hour))
	s := newSDKs(v.addr, func(cfg *transport.Config) {
		once(cfg)
		if cfg.Rules.KeyLifetime != nil {
			cfg.Rules.KeyLifetime = func(*http.Request) time.Duration { return time.Duration(lifetime.Load()) }
		}
	})
	q := register(t, newSQLite(t)(cfg), both(pay, text).kind(s, false))
	began := time.Now()
	id := enqueue(t, q, "a")
	wantFate(t, q, Unfinished)

	v.setWeather(func(*http.Request) fault { return fault{status: 429} })
	must(t, q.Resend(t.Context(), id))
	await(t, "a throttled resend", func() bool { return s.stripe.Stats().Fires > 1 })
	lifetime.Store(int64(q.box.cfg.recoverAfter() + time.Since(began))) // it is about to run out
	wantFate(t, q, Unfinished)

	v.setWeather(nil)
	must(t, q.Resend(t.Context(), id)) // whoever resends it now takes the risk
	wantFate(t, q, "")
}

// post sends a message as a user of a plain client would.
func post(ctx context.Context, tr *transport.Transport, url string) error {
	resp, err := tr.ClientFor(ctx).Post(url, "text/plain", strings.NewReader(MessageID(ctx)))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return errors.New(resp.Status)
	}
	return nil
}

func posts(t *testing.T, cfg transport.Config, base http.RoundTripper) Kind[string] {
	tr, err := transport.New(cfg, transport.WithBase(base), policy.WithLogger(testkit.Quiet))
	must(t, err)
	return Kind[string]{Send: func(ctx context.Context, url string) error { return post(ctx, tr, url) }}
}

func TestADeadCredentialWaitsUnderAnyPreset(t *testing.T) {
	t.Parallel()
	cfg := presets.Default("any")
	cfg.Breaker.Reset = 100 * time.Millisecond
	var renewed atomic.Bool
	var refusals atomic.Int64
	vendor := holdfasttest.NewVendor(holdfasttest.Status(401).When(func(*http.Request) bool { return !renewed.Load() && refusals.Add(1) > 0 }))
	kind := posts(t, cfg, vendor)
	kind.Attempts = 1
	q := register(t, newSQLite(t)(quick()), kind)
	for range 50 {
		enqueue(t, q, "https://vendor.test/messages")
	}
	must(t, q.box.Start(t.Context()))
	await(t, "a setback for each", func() bool { return count(t, q.box, "metadata -> 'outbox' IS NULL") == 0 && refusals.Load() > 0 })
	testkit.Equal(t, "waiting", stats(t, q).Waiting, 50)
	renewed.Store(true)
	wantFate(t, q, "")
	testkit.Equal(t, "sent", vendor.Effects(), 50)
}

func TestMessageIDIsTheSameOnEveryRun(t *testing.T) {
	t.Parallel()
	ids := make(chan string, 9)
	script := []error{errors.New("who knows"), Reject(errors.New("no")), nil, nil}
	q := register(t, newSQLite(t)(quick()), Kind[int]{AtLeastOnce: true, Send: func(ctx context.Context, _ int) error {
		ids <- MessageID(ctx)
		return script[len(ids)-1]
	}})
	id := enqueue(t, q, 1)
	wantFate(t, q, InDoubt)
	must(t, q.Resend(t.Context(), id))
	wantFate(t, q, "")
	enqueue(t, q, 1)
	wantFate(t, q, "")
	first := <-ids
	if len(first) != 32 || <-ids != first || <-ids != first || <-ids == first || MessageID(t.Context()) != "" {
		t.Errorf("the identifier %q changed, or was another message's too", first)
	}
}

func TestNoWorkerWaitsInAHold(t *testing.T) {
	t.Parallel()
	cfg := presets.Default("hooks")
	cfg.Timeout.Total, cfg.Retry.Hold = time.Minute, time.Minute // longer than the test waits
	vendor := holdfasttest.NewVendor(holdfasttest.Refused.When(func(r *http.Request) bool { return r.URL.Host == "dead.test" }))
	kind := posts(t, cfg, vendor)
	kind.Workers = 2
	q := register(t, newSQLite(t)(quick()), kind)
	for range 20 {
		enqueue(t, q, "https://dead.test/hook")
		enqueue(t, q, "https://live.test/hook")
	}
	must(t, q.box.Start(t.Context()))
	await(t, "the live host's messages", func() bool { return vendor.Effects() == 20 })
	testkit.Equal(t, "set aside", stats(t, q).SetAside, 0)
}

func TestSilentReceiversGetHalfOfTheWorkers(t *testing.T) {
	t.Parallel()
	cfg := quick()
	cfg.Timeout = 6 * time.Second // a run is slow from a tenth of a second
	var runs sync.Map
	var stuck, sent atomic.Int64
	back := make(chan bool)
	q := register(t, newSQLite(t)(cfg), Kind[int]{Workers: 4, AtLeastOnce: true, Send: func(ctx context.Context, n int) error {
		if n < 0 {
			sent.Add(1)
			return nil
		}
		if _, again := runs.LoadOrStore(n, true); !again {
			time.Sleep(2 * cfg.slow())
			return errors.New("no answer")
		}
		defer stuck.Add(-1)
		if stuck.Add(1) > 2 && sent.Load() < 10 {
			t.Error("more than half of the workers are stuck")
		}
		select {
		case <-back:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}})
	for n := range 8 {
		enqueue(t, q, n)
	}
	must(t, q.box.Start(t.Context()))
	await(t, "second runs", func() bool { return stuck.Load() == 2 })
	for range 10 {
		enqueue(t, q, -1, InOrder("well"))
	}
	await(t, "the other messages", func() bool { return sent.Load() == 10 })
	close(back)
	wantFate(t, q, "")
}

// Some vendors send an SMS for a GET.
func TestAWriteThatLooksLikeARead(t *testing.T) {
	t.Parallel()
	for status, want := range map[int]Reason{200: "", 400: InDoubt} {
		tr, err := transport.New(presets.Default("sms"), transport.WithBase(holdfasttest.NewVendor(holdfasttest.Status(status))))
		must(t, err)
		q := register(t, newSQLite(t)(quick()), Kind[string]{Send: func(ctx context.Context, url string) error {
			resp, err := tr.ClientFor(transport.ContextWithRepeat(ctx, false)).Get(url)
			if err != nil {
				return err
			}
			return resp.Body.Close()
		}})
		enqueue(t, q, "https://vendor.test/send")
		wantFate(t, q, want)
	}
}

func TestAWriteThatLooksLikeAReadFailsOverOnce(t *testing.T) {
	t.Parallel()
	secondary := holdfasttest.NewVendor(holdfasttest.Fail(io.ErrUnexpectedEOF).Times(3))
	cfg := presets.Default("sms")
	cfg.Rules.Repeatable = func(*http.Request) bool { return false }
	tr, err := transport.New(cfg, transport.WithBase(holdfasttest.NewVendor()),
		fallback.Failover(fallback.Secondary{Transport: secondary, URL: "https://secondary.test"}))
	must(t, err)
	tr.Guard().ForceOpen()
	q := register(t, newSQLite(t)(quick()), Kind[string]{Send: func(ctx context.Context, url string) error {
		resp, err := tr.ClientFor(ctx).Get(url)
		if err != nil {
			return err
		}
		return resp.Body.Close()
	}})
	enqueue(t, q, "https://vendor.test/send")
	wantFate(t, q, InDoubt)
	testkit.Equal(t, "the secondary's requests", secondary.Requests(), 1)
}

// Package holdfasttest plays a vendor's outage to the code that you are testing.
//
// A [Vendor] is an http.RoundTripper that follows a script, and counts requests and
// duplicate writes. Give it to transport.WithBase:
//
//	vendor := holdfasttest.NewVendor(
//		holdfasttest.Healthy.For(time.Minute),
//		holdfasttest.Status(503).For(10*time.Second),
//	) // and healthy again after that
//
// It opens no socket and starts no goroutine, so under testing/synctest an outage of any
// length takes milliseconds. With [Vendor.Base] it stands in front of httpmock's responders,
// or in staging of a real transport.
package holdfasttest

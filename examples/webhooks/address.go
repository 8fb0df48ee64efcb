package main

import (
	"errors"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"syscall"
)

var errPrivate = errors.New("the address is not public (see -allow-private)")

// checkURL tells a customer early of a URL that cannot work. What a name leads to can change,
// so only refusePrivate keeps the network safe.
func checkURL(text string, allowPrivate bool) error {
	u, err := url.Parse(text)
	if err != nil || (u.Scheme != "https" && u.Scheme != "http") || u.Hostname() == "" {
		return errors.New("the URL must begin with https:// or http://, and have a host")
	}
	addr, err := netip.ParseAddr(u.Hostname())
	private := (err == nil && !isPublic(addr)) || strings.EqualFold(u.Hostname(), "localhost")
	if private && !allowPrivate {
		return errPrivate
	}
	return nil
}

// refusePrivate is a dialer's Control. It sees each address after the lookup, and before the connection.
func refusePrivate(_, address string, _ syscall.RawConn) error {
	to, err := netip.ParseAddrPort(address)
	if err != nil || !isPublic(to.Addr()) {
		return errPrivate
	}
	return nil
}

var (
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	nat64      = netip.MustParsePrefix("64:ff9b::/96")

	// reserved are the ranges that netip takes for global and public, and that are not.
	reserved = []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"),       // this network
		netip.MustParsePrefix("100.64.0.0/10"),   // carriers' NAT, and many private overlays
		netip.MustParsePrefix("192.0.0.0/24"),    // protocols' own
		netip.MustParsePrefix("192.0.2.0/24"),    // documentation
		netip.MustParsePrefix("198.18.0.0/15"),   // benchmarks
		netip.MustParsePrefix("198.51.100.0/24"), // documentation
		netip.MustParsePrefix("203.0.113.0/24"),  // documentation
		netip.MustParsePrefix("240.0.0.0/4"),     // future use
		netip.MustParsePrefix("2001::/23"),       // protocols' own, such as Teredo's tunnels
		netip.MustParsePrefix("2001:db8::/32"),   // documentation
		netip.MustParsePrefix("2002::/16"),       // 6to4, a tunnel to any IPv4 address
		netip.MustParsePrefix("3fff::/20"),       // documentation
	}
)

func isPublic(addr netip.Addr) bool {
	addr = addr.WithZone("").Unmap() // no prefix contains an address that has a zone
	if nat64.Contains(addr) {
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	if !addr.IsGlobalUnicast() || addr.IsPrivate() || (addr.Is6() && !globalIPv6.Contains(addr)) {
		return false
	}
	return !slices.ContainsFunc(reserved, func(p netip.Prefix) bool { return p.Contains(addr) })
}

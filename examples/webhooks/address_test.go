package main

import (
	"errors"
	"net"
	"strings"
	"testing"
)

// These call the checks as functions. Nothing is looked up or dialled.
func TestPrivateAddressesAreRefused(t *testing.T) {
	for want, hosts := range map[error]string{
		nil: "8.8.8.8 172.32.0.1 100.128.0.1 2606:4700::1111 ::ffff:8.8.8.8 64:ff9b::808:808",
		errPrivate: `127.0.0.1 127.9.9.9 10.0.0.1 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 0.0.0.0 0.1.2.3 192.0.0.192
			198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 fe80::1 fec0::1 fd00:ec2::254 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1
			64:ff9b::a00:1 64:ff9b:1::1 2002:a00:1:: 2001::1 localhost`,
	} {
		for host := range strings.FieldsSeq(hosts) {
			address := net.JoinHostPort(host, "443")
			if err := refusePrivate("tcp", address, nil); !errors.Is(err, want) {
				t.Errorf("%s: got %v, want %v", address, err, want)
			}
			if err := checkURL("https://"+address+"/hooks", false); !errors.Is(err, want) {
				t.Errorf("a URL with %s: got %v, want %v", address, err, want)
			}
			if err := checkURL("https://"+address+"/hooks", true); err != nil {
				t.Errorf("a URL with %s, when it is allowed: %v", address, err)
			}
		}
	}
	if refusePrivate("tcp", "[2002:a00:1::%eth0]:443", nil) == nil {
		t.Error("a zone hid a private address")
	}
	for _, url := range []string{"", "acme.example/hooks", "file:///etc/passwd", "https://", "https://a b"} {
		if checkURL(url, true) == nil {
			t.Errorf("%q was taken for a URL", url)
		}
	}
}

# Known chains of calls. usage: perl_tour.pl spin|nap|block CHAIN...
# The first chain runs in the main thread, and each other in one of its own.
# In the last mode, each prints what caller() says of it before it sleeps.
use strict;
use warnings;
use List::Util ();

$| = 1;
my ($mode, $first, @others) = @ARGV;

sub add { return $_[0] + $_[1] }

sub spin {
    my $sum = 0;
    $sum = add($sum, 1) & 0xffff while 1;
}

sub nap {
    select undef, undef, undef, $ENV{NAP_SECONDS} // 0.005 while 1;
}

# Each sub from the caller outwards, with the line that it has reached.
sub callers {
    my ($line, @calls) = (caller 0)[2];
    for (my $depth = 1; my (undef, $file, $from, $sub, @rest) = caller $depth; $depth++) {
        next if $sub eq "(eval)" && !defined $rest[2];    # a block
        push @calls, "$sub $line" if $sub ne "(eval)";
        $line = $from;
    }
    push @calls, "<main> $line" unless @others && threads->tid;
    return join(",", @calls) . "\n";
}

sub leaf {
    print(callers()) && sleep if $mode eq "block";
    print "ready\n";
    $mode eq "spin" ? spin() : nap();
}

package Shop::Cart {
    sub total {
        for my $item (1 .. 2) {
            eval {
                main::leaf();
            };
        }
    }

    sub TIESCALAR { return bless [] }

    sub FETCH {
        main::leaf();
    }
}

sub compare {
    leaf();
}

sub in_method {
    Shop::Cart->total;
}

sub in_sort {
    my @sorted = sort { compare() } 1, 2;
}

sub in_callback {
    List::Util::first { compare() } 1, 2;
}

sub in_tie {
    tie my $tied, "Shop::Cart";
    my $value = $tied;
}

sub in_eval {
    eval "compare(); 1";
}

if (@others) {
    require threads;
    threads->create(\&{"in_$_"})->detach for @others;
}
main->can("in_$first")->();

#!/usr/bin/perl
# paced.pl SECONDS_PER_ROW [hidden | slow]: a reducer that counts rows per key and sleeps in
# proportion to them, so that 32 workers can be compared on a few cores.
#   hidden: keys that end in 07, which are 1% of them, cost 100 times more per row
#   slow:   worker 3 is ten times slower
use strict;
use warnings;
use Time::HiRes qw(sleep time);

my $usual = shift // die "usage: paced.pl SECONDS_PER_ROW [hidden | slow]\n";
my $trouble = shift // "";
$usual *= 10 if $trouble eq "slow" && $ENV{TRIMTAB_WORKER} == 3;
my ($current, $rows, $debt, $cost) = (undef, 0, 0, 0);
while (my $line = <STDIN>) {
    my $key = substr $line, 0, index($line, "\t");
    if (!defined $current || $key ne $current) {
        print "$current\t$rows\n" if defined $current;
        ($current, $rows) = ($key, 0);
        $cost = $trouble eq "hidden" && $key =~ /07$/ ? 100 * $usual : $usual;
    }
    $rows++;
    next if ($debt += $cost) < 0.01;
    my $start = time;
    sleep $debt;
    $debt -= time - $start;
}
sleep $debt if $debt > 0;
print "$current\t$rows\n" if defined $current;

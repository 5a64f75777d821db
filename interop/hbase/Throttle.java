import java.io.IOException;
import java.io.InterruptedIOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.TimeUnit;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.coprocessor.ObserverContext;
import org.apache.hadoop.hbase.coprocessor.RegionCoprocessor;
import org.apache.hadoop.hbase.coprocessor.RegionCoprocessorEnvironment;
import org.apache.hadoop.hbase.coprocessor.RegionObserver;
import org.apache.hadoop.hbase.regionserver.InternalScanner;

/** Makes the scans of each region server share one rate, like a disk's, and records them. */
public class Throttle implements RegionCoprocessor, RegionObserver {
  private static final List<String> READS = new ArrayList<>();
  private static final Map<String, Long> BUSY_UNTIL = new HashMap<>();
  private static final long TICK_NANOS = 20_000_000;
  private static volatile long bytesPerSecond;

  private volatile boolean isClosing;

  static synchronized void reset(long rate) {
    bytesPerSecond = rate;
    READS.clear();
    BUSY_UNTIL.clear();
  }

  /** Every read since the reset, in order, as KEY@SERVER with its region's first key. */
  static synchronized List<String> reads() {
    return List.copyOf(READS);
  }

  /** Returns the time at which the server will have got through these bytes too. */
  private static synchronized long book(String region, String server, long bytes) {
    READS.add(region + "@" + server);
    long now = System.nanoTime();
    if (bytesPerSecond == 0) {
      return now;
    }
    long start = Math.max(now, BUSY_UNTIL.getOrDefault(server, now));
    BUSY_UNTIL.put(server, start + bytes * 1_000_000_000L / bytesPerSecond);
    return BUSY_UNTIL.get(server);
  }

  @Override
  public Optional<RegionObserver> getRegionObserver() {
    return Optional.of(this);
  }

  @Override
  public void preClose(ObserverContext<RegionCoprocessorEnvironment> context, boolean isAborting) {
    isClosing = true;
  }

  @Override
  public boolean postScannerNext(
      ObserverContext<RegionCoprocessorEnvironment> context,
      InternalScanner scanner,
      List<Result> rows,
      int limit,
      boolean hasMore)
      throws IOException {
    RegionCoprocessorEnvironment place = context.getEnvironment();
    String region = HexFormat.of().formatHex(place.getRegionInfo().getStartKey());
    long bytes = rows.stream().mapToLong(Result::getTotalSizeOfCells).sum();
    long end = book(region, place.getServerName().getAddress().toString(), bytes);
    try {
      // A region that moves must not wait for its slow reads.
      while (!isClosing && bytesPerSecond > 0 && System.nanoTime() < end) {
        TimeUnit.NANOSECONDS.sleep(Math.min(TICK_NANOS, end - System.nanoTime()));
      }
    } catch (InterruptedException closing) {
      throw new InterruptedIOException("the region is closing");
    }
    return hasMore;
  }
}

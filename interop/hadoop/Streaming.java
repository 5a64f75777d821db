import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Arrays;

import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.NullWritable;
import org.apache.hadoop.io.SequenceFile;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.streaming.StreamJob;
import org.apache.hadoop.util.ToolRunner;

/**
 * Runs Streaming jobs in local mode, one for each line of its input, and prints their exit codes.
 * A line is `run` and a file of arguments with a NUL between them, or `boundaries`, a file to
 * write for TotalOrderPartitioner, and its keys.
 */
public class Streaming {
    public static void main(String[] arguments) throws Exception {
        PrintStream answers = System.out;
        System.setOut(System.err);
        answers.println("ready");
        var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String request; (request = requests.readLine()) != null; ) {
            String[] words = request.split("\t");
            try {
                answers.println(words[0].equals("run") ? run(words[1], arguments[0]) : write(words));
            } catch (Exception error) {
                error.printStackTrace();
                answers.println(255);
            }
        }
        System.exit(0);
    }

    static int run(String file, String scratch) throws Exception {
        Configuration settings = new Configuration();
        settings.set("hadoop.tmp.dir", scratch);
        settings.set("mapreduce.jobtracker.staging.root.dir", scratch + "/staging");
        // These only make a small job end sooner.
        settings.setInt("mapreduce.client.completion.pollinterval", 10);
        settings.setInt("mapreduce.client.progressmonitor.pollinterval", 10);
        settings.setInt("mapreduce.task.io.sort.mb", 4);
        return ToolRunner.run(settings, new StreamJob(), Files.readString(Paths.get(file)).split("\0"));
    }

    static int write(String[] words) throws Exception {
        try (var file = SequenceFile.createWriter(
                new Configuration(),
                SequenceFile.Writer.file(new Path(words[1])),
                SequenceFile.Writer.keyClass(Text.class),
                SequenceFile.Writer.valueClass(NullWritable.class))) {
            for (String key : Arrays.copyOfRange(words, 2, words.length)) {
                file.append(new Text(key), NullWritable.get());
                file.sync();
            }
        }
        return 0;
    }
}
